"""A TIFF as a cube, whose pixels are the rows."""

from fewdims.io.pictures import read_tiff
from fewdims.io.reading import read
from fewdims.io.sources import Source
from fewdims.io.table import ReadOptions, Table


def read_raster(source: Source, options: ReadOptions, memory: int) -> Table:
    return read(read_tiff(source.path), options)

"""Pictures and cubes, in and out. Pillow and the codecs are loaded by the calls that need them."""

from fewdims.files.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES
from fewdims.files.pictures.codecs import (
    encode_png,
    read_masked,
    read_picture,
    read_stored,
    read_tiff,
    write_png,
)
from fewdims.files.pictures.colour import is_picture
from fewdims.files.pictures.tables import cube_table, read_folder, write_pictures
from fewdims.files.pictures.tiff import write_tiff

__all__ = [
    "PICTURE_SUFFIXES",
    "TIFF_SUFFIXES",
    "cube_table",
    "encode_png",
    "is_picture",
    "read_folder",
    "read_masked",
    "read_picture",
    "read_stored",
    "read_tiff",
    "write_pictures",
    "write_png",
    "write_tiff",
]

"""Pictures and cubes, in and out. Pillow and the codecs are loaded by the calls that need them."""

from fewdims.io.pictures.read import PICTURE_SUFFIXES, TIFF_SUFFIXES, read_picture, read_stored, read_tiff
from fewdims.io.pictures.tables import cube_table, read_folder, write_pictures
from fewdims.io.pictures.write import encode_png, is_picture, write_png, write_tiff

__all__ = [
    "PICTURE_SUFFIXES",
    "TIFF_SUFFIXES",
    "cube_table",
    "encode_png",
    "is_picture",
    "read_folder",
    "read_picture",
    "read_stored",
    "read_tiff",
    "write_pictures",
    "write_png",
    "write_tiff",
]

"""Which format a file has: by its name, else by its first bytes, else it is text."""

import re
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from fewdims.errors import FewdimsError
from fewdims.files.names import flag
from fewdims.files.sources import FileError, Source
from fewdims.files.table import ReadOptions

_SIGNATURE_BYTES = 1024


class Format(NamedTuple):
    reader: str  # "module:function" under fewdims.files, imported when a file needs it
    suffixes: str
    signature: bytes = b""  # a pattern for the first bytes, whatever the file's name

    @property
    def is_text(self) -> bool:
        """Whether its cells are spelled out, so that its reader looks for the spellings of gaps."""
        return self.reader.startswith("text.")

    @property
    def has_layers(self) -> bool:
        return self.reader.startswith(("formats.annotated", "formats.tenx"))


class UnreadFormat(NamedTuple):
    kind: str
    suffixes: str
    signature: bytes
    remedy: str


_TEXT = Format("text.delimited:read_delimited", "")
_FORMATS = (
    Format(
        "formats.arrow:read_arrow", ".parquet .pq .arrow .arrows .feather .ipc", rb"PAR1\x15|ARROW1|\xff{4}"
    ),
    Format("formats.matrices:read_npy", ".npy", rb"\x93NUMPY"),
    Format("formats.matrices:read_npz", ".npz"),
    Format("formats.matrices:read_market", ".mtx", rb"%%MatrixMarket"),
    Format("formats.matrices:read_matlab", ".mat", rb"MATLAB \d\.\d MAT-file"),
    Format("formats.annotated:read_annotated", ".h5ad"),
    Format("formats.tenx:read_tenx_file", ".h5"),
    Format("formats.plink:read_bed", ".bed"),
    Format("formats.matrices:read_raster", ".tif .tiff", rb"II[*+]\0|MM\0[*+]"),
    Format("formats.labelled:read_spss", ".sav .zsav", rb"\$FL[23]@\(#\)"),
    Format("formats.labelled:read_spss_portable", ".por"),
    Format("formats.labelled:read_stata", ".dta", rb"<stata_dta>"),
    Format("formats.labelled:read_sas", ".sas7bdat", rb"\0{12}\xc2\xea\x81\x60"),
    Format("formats.labelled:read_sas_transport", ".xpt", rb"HEADER RECORD\*{7}LIB"),
    Format("formats.labelled:read_arff", ".arff", rb"(?i)(?:\s|%.*+)*+@relation\s"),
    Format("formats.records:read_json", ".json .jsonl .ndjson", rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[{\[])'),
    Format("text.workbook:read_workbook", ".xlsx .xlsm .xlsb .ods", rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
)
TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
PICTURE_SUFFIXES = TIFF_SUFFIXES | {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp"}
TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".xls"}.union(*(known.suffixes.split() for known in _FORMATS))
TABLE_SUFFIXES -= {".json", ".h5", ".bed", *TIFF_SUFFIXES}
VAGUE_SUFFIXES = {".txt", ".dat", ".data", ".json"}

_EXPORT = "Export its table as CSV or Parquet."
_ARRAY = "Load it with {}, and pass the array or save it as .npy."
_UNPACK = "Unpack it first. Only zip, gzip, bzip2 and xz are read as they are."
_PLINK = "Convert it with `plink2 {} --max-alleles 2 --make-bed --out NAME`, and give NAME.bed."
_UNREAD = tuple(
    UnreadFormat(*fields)
    for fields in (
        ("a fewdims model", ".fewdims", b"", "Give a data file here."),
        ("a VCF file of variants", ".vcf", rb"##fileformat=VCF", _PLINK.format("--vcf FILE")),
        ("a BCF file of variants", ".bcf", rb"BCF\x02", _PLINK.format("--bcf FILE")),
        ("a BGEN file of variants", ".bgen", b"", _PLINK.format("--bgen FILE ref-first --sample FILE")),
        ("a PLINK 2 file", ".pgen .pvar .psam", rb"\x6c\x1b[\x02\x10]", _PLINK.format("--pfile STEM")),
        ("a PLINK text file", ".ped", b"", _PLINK.format("--pedmap STEM")),
        ("part of a PLINK fileset", ".bim .fam", rb"\x6c\x1b[\0\x01]", "Give the file that ends in .bed."),
        (
            "a file of sequences or their annotations",
            ".fasta .fa .fastq .fq .sam .bam .cram .gff .gff3 .gtf",
            rb"##gff-version|@HD\tVN:|BAM\x01",
            "Give a table of counts or measurements.",
        ),
        ("a NetCDF file", ".nc .nc4 .cdf", rb"CDF[\x01\x02\x05]", _ARRAY.format("xarray")),
        ("a GRIB file", ".grib .grb .grib2 .grb2", rb"(?s)GRIB...[\x01\x02]", _ARRAY.format("xarray")),
        ("a Zarr store", ".zarr", b"", _ARRAY.format("zarr")),
        ("an HDF file", ".hdf5 .hdf .he5 .loom", rb"\x89HDF|\x0e\x03\x13\x01", _ARRAY.format("h5py")),
        ("a FITS file", ".fits .fts", rb"SIMPLE  = ", _ARRAY.format("astropy")),
        (
            "a medical image",
            ".nii .dcm",
            rb"(?s).{128}DICM.\0|.{344}n\+1\0",
            _ARRAY.format("its own library"),
        ),
        ("a flow cytometry file", ".fcs", rb"FCS[23]\.\d {4}", _EXPORT),
        ("a spectrum", ".jdx .dx .spc .mzml", rb"##TITLE=", "Export the spectra as one CSV table."),
        ("an Esri grid", "", rb"(?i)ncols\s+\d+\s+nrows\s", "Stack the layers as the bands of a GeoTIFF."),
        ("a map layer", ".shp .dbf .gpkg .geojson .kml .gpx", b"", _EXPORT),
        ("a molecular structure", ".pdb .cif .sdf .mol2", b"", "Export coordinates as a table."),
        (
            "a LIBSVM file",
            ".libsvm .svm .svmlight",
            rb"([-+]?[\d.]+( \d+:[-+\d.eE]+){2,} *\r?\n){2}",
            "Load it with scikit-learn's load_svmlight_file, and pass the matrix.",
        ),
        ("an R data file", ".rds .rdata .rda", rb"RD[XA][23]\n|X\n\0\0\0", "Save it in R with write.csv."),
        (
            "a pickle, which could run code",
            ".pkl .pickle .joblib .pt .pth",
            rb"\x80[\x02-\x05]",
            "Load it yourself if you trust it, and pass the data.",
        ),
        ("a database", ".sqlite .sqlite3 .db .duckdb .mdb .accdb .sql", rb"SQLite format 3\0", _EXPORT),
        ("an ORC or Avro file", ".orc .avro", rb"Obj\x01", _EXPORT),
        ("a Feather file of version 1", "", rb"FEA1\0", "Save it again with a current pyarrow."),
        ("a PDF document", ".pdf", rb"%PDF-\d", "Copy its table into a spreadsheet."),
        (
            "a document",
            ".doc .docx .odt .rtf .pptx .numbers .ipynb .yaml .yml",
            rb"\{\\rtf",
            "Save its table as CSV or .xlsx.",
        ),
        (
            "an HTML or XML document",
            ".html .htm .xml",
            rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)\b",
            "If it holds a table, open it in a spreadsheet and save it as CSV. If it is a download, "
            "it may be the site's page in place of the file.",
        ),
        (
            "a Git LFS pointer",
            "",
            rb"version https://git-lfs",
            "Fetch the file itself with `git lfs pull`.",
        ),
        (
            "an archive",
            ".tar .tgz .7z .rar .zst .lz4",
            rb"(?s)7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|.{257}ustar[\0 ]",
            _UNPACK,
        ),
        (
            "a single picture",
            " ".join(PICTURE_SUFFIXES - TIFF_SUFFIXES),
            rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
            "Give a folder of pictures, or use `fewdims image` for a single one.",
        ),
    )
)


def _refusal(name: str, unread: UnreadFormat) -> FewdimsError:
    return FileError(f"{name} is {unread.kind}, and is not read as a table. {unread.remedy}")


def unread_format(name: str, suffix: str) -> FewdimsError:
    return _refusal(name, next(unread for unread in _UNREAD if suffix in unread.suffixes.split()))


def format_of(source: Source) -> Format:
    """The format, or an error that names a known one that is not read."""
    with source.open() as (handle, _):
        start = handle.read(_SIGNATURE_BYTES)
    known: list[Format | UnreadFormat] = [*_FORMATS, *_UNREAD]
    found = next((each for each in known if source.suffix in each.suffixes.split()), None) or next(
        (each for each in known if each.signature and re.match(each.signature, start)), _TEXT
    )
    if isinstance(found, UnreadFormat):
        raise _refusal(source.name, found)
    return found


def refuse_layer(options: ReadOptions) -> None:
    if options.layer is not None:
        raise FewdimsError(f"{flag('layer')} is for AnnData and 10x data, and this is neither. Leave it out.")


def import_extra(library: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(library)
    except ImportError:
        raise FewdimsError(f"For {purpose}, install the extra: pip install 'fewdims[{extra}]'") from None


def check_indices(matrix: object) -> None:
    """Those of a sparse matrix from a file, which compiled code would follow blindly if out of range."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)

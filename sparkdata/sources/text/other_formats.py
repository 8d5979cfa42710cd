"""Formats that could be mistaken for a table of text, each with its remedy."""

import re

from sparkdata.errors import DataError
from sparkdata.messages import Message, Option, column_spec, phrase

_IMAGE_READER = Option("reader", ("image", {}), python="reader=ImageRecordReader()")
_TAR = Option("reader", ("tar", {}), python="reader=TarReader()")
_CONVERT = "Save its table as Parquet or CSV"
_BINARY = {
    rb"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    rb"PAR1[\x00-\x1f]": "a Parquet file. Read it apart from text files, and with no reader",
    rb"ARROW1\0": "an Arrow file. Read it apart from text files, and with no reader",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": Message("an image. Pass ", _IMAGE_READER),
    rb"RIFF(?s:.{4})WAVE|fLaC[\x00\x80]|OggS\0|ID3[\2-\4]\0": phrase(
        "a sound. Pass {}", column_spec('features=sd.Audio("audio", sample_rate=16000)')
    ),
    rb"(?s:.{257})ustar[\x00 ]": phrase(
        "a tar archive. Unpack it, or for WebDataset pass {}", _TAR
    ),
    rb"7z\xbc\xaf|Rar!\x1a": "a 7-Zip or RAR archive. Unpack it",
    rb"\x04\x22\x4d\x18": "compressed with LZ4. Unpack it",
    rb"ORC[\x00-\x08\x0a\x0e-\x1f](?s:.{0,16})[\x00-\x08]": (
        "an ORC file. Export the DataFrame of spark.read.orc()"
    ),
    rb"Obj\x01": 'an Avro file. Export the DataFrame of spark.read.format("avro").load()',
    rb"\x93NUMPY": f"a NumPy array. {_CONVERT}",
    rb"\x89HDF": f"an HDF5 file. {_CONVERT}",
    rb"\x80[\x04\x05]\x95": f"a Python pickle. {_CONVERT}",
    rb"SQLite format 3\0": f"an SQLite database. {_CONVERT}",
    rb"MATLAB \d\.\d MAT-file": f"a MATLAB file. {_CONVERT}",
    rb"RD[XA][23]\n|X\n\0\0\0[\2\3]": f"R's own data file. {_CONVERT}",
    rb"\$FL[23]@|<stata_dta>": f"an SPSS or Stata file. {_CONVERT}",
    rb"%PDF-\d": f"a PDF document. {_CONVERT}",
}
_BINARY_START = re.compile(b"|".join(b"(%b)" % pattern for pattern in _BINARY))
_HADOOP_CODECS = (".deflate", ".snappy", ".lz4", ".lzo")  # Only the name tells.
_TEXT = {
    rb"\s*<(?i:!doctype html|html)": "a web page, as a failed download leaves. Fetch it again",
    rb"\s*<\?xml ": f"XML. {_CONVERT}",
    rb"%%MatrixMarket": f"a Matrix Market file. {_CONVERT}",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}
_ARFF = re.compile(rb"(?i)(?:\s++|%.*+)*+@relation\s")
_ARFF_DATA = re.compile(rb"(?im)^[ \t]*@data")
_LIBSVM_LINE = re.compile(rb"[-+\d.,e]*+(?:[ \t]++(?:qid|\d++):[-+\d.eE]++)*+\s*+(?:#.*)?")
_LIBSVM_PAIR = re.compile(rb"[ \t](\d{1,9}):([-+\d.eE]+)")


def refuse_binary_formats(head: bytes, name: str) -> None:
    if found := _BINARY_START.match(head):
        kind = list(_BINARY.values())[(found.lastindex or 1) - 1]
        raise DataError(f"{name}: expected text, but the file is ", kind, ".")
    if name.lower().endswith(_HADOOP_CODECS):
        raise DataError(
            f"{name}: expected text, but the file is compressed with one of Hadoop's own codecs. "
            "Export the DataFrame of spark.read.csv() or spark.read.json(), or write it with gzip."
        )


def refuse_text_formats(head: bytes, name: str) -> None:
    kinds = [kind for pattern, kind in _TEXT.items() if re.match(pattern, head)]
    if kind := next(iter(kinds), None) or _arff(head) or _libsvm(head):
        raise DataError(f"{name}: expected CSV, but the file is ", kind, ".")


def _arff(head: bytes) -> str | None:
    if not _ARFF.match(head):
        return None
    data = _ARFF_DATA.search(head)
    return phrase(
        "ARFF. Its rows below @data are CSV: give the CSV reader {}, {} and {}",
        Option("skip_lines", head.count(b"\n", 0, data.end()) + 1 if data else ...),
        Option("header", False),
        Option("quote", "'"),
    )


def _libsvm(head: bytes) -> str | None:
    if not all(map(_LIBSVM_LINE.fullmatch, head.split(b"\n", 20)[:-1])):
        return None
    pairs = _LIBSVM_PAIR.findall(head)
    are_times = all(len(index) < 3 and re.fullmatch(rb"[0-5]\d", value) for index, value in pairs)
    if are_times and not re.search(rb"\s1:\d+ 2:", head):
        return None  # times of day, or no pairs at all
    count = max(int(index) for index, _ in pairs) + any(int(index) == 0 for index, _ in pairs)
    reader = Option(
        "reader", ("libsvm", {"num_features": count}), f"reader=LibSvmRecordReader({count})"
    )
    return phrase("LibSVM. Pass {}, or a larger number if later lines have more features", reader)

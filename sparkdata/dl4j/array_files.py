"""Files of one array, as Nd4j.read and Nd4j.write know them."""

import numpy as np
from numpy.typing import ArrayLike

from sparkdata.codec.nd4j import decode_array, encode_elements, encode_header
from sparkdata.codec.primitives import ByteCursor
from sparkdata.model.arrays import NdArray
from sparkdata.storage.files import PathOrFile, read_whole, unread, write_whole
from sparkdata.storage.location import StorageOptions


def read_array(path_or_file: PathOrFile, storage_options: StorageOptions = None) -> NdArray:
    """Reads what any version of ND4J wrote. A seekable file is left just after the array."""
    cursor = ByteCursor(*read_whole(path_or_file, storage_options))
    array = decode_array(cursor)
    unread(path_or_file, cursor.remaining)
    return array


def write_array(
    array: ArrayLike, path_or_file: PathOrFile, storage_options: StorageOptions = None
) -> None:
    """Writes the bytes that ND4J 1.0.0-beta4 and later write, and nothing more."""
    values = np.asarray(array)
    header = encode_header(values.shape, values.dtype)
    write_whole(path_or_file, [header, encode_elements(values)], storage_options)

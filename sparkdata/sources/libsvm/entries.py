"""Lines of "label index:value ..." as flat arrays, parsed in bulk."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkdata.model.arrays import NdArray

_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:nan|inf|infinity))"
_PAIR = rf"^\d{{1,18}}:{_NUMBER}$"


@dataclass(frozen=True)
class Entries:
    """Each label and each pair with the index of its line, in the order written."""

    is_record: NdArray  # by line; False for blank lines and comments
    label_lines: NdArray
    labels: NdArray
    pair_lines: NdArray
    indices: NdArray
    values: NdArray
    failures: dict[int, str]


def split_entries(lines: pa.Array) -> Entries:
    before_comments = pc.list_element(pc.split_pattern(lines, "#", max_splits=1), 0)
    words, word_lines = _flat(pc.ascii_split_whitespace(before_comments), np.arange(len(lines)))
    is_word = _to_numpy(pc.binary_length(words)) > 0
    words, word_lines = words.filter(is_word), word_lines[is_word]
    is_record = np.bincount(word_lines, minlength=len(lines)) > 0

    is_label = (np.diff(word_lines, prepend=-1) > 0) & ~_to_numpy(pc.match_substring(words, ":"))
    is_pair = ~is_label & ~_to_numpy(pc.starts_with(words, "qid:"))
    labels, label_lines = _flat(pc.split_pattern(words.filter(is_label), ","), word_lines[is_label])

    failures: dict[int, str] = {}
    pairs, pair_lines = _matching(
        words.filter(is_pair), word_lines[is_pair], _PAIR, "index:value", failures
    )
    labels, label_lines = _matching(
        labels, label_lines, f"^{_NUMBER}$", "a number as the label", failures
    )
    halves = pc.split_pattern(pairs, ":")
    return Entries(
        is_record,
        label_lines,
        labels.cast(pa.float64()).to_numpy(),
        pair_lines,
        pc.list_element(halves, 0).cast(pa.int64()).to_numpy(),
        pc.list_element(halves, 1).cast(pa.float64()).to_numpy(),
        failures,
    )


def _flat(lists: pa.Array, lines: NdArray) -> tuple[pa.Array, NdArray]:
    return lists.flatten(), lines[pc.list_parent_indices(lists).to_numpy()]


def _to_numpy(array: pa.Array) -> NdArray:
    return np.asarray(array.to_numpy(zero_copy_only=False))


def _matching(
    words: pa.Array, lines: NdArray, pattern: str, expected: str, failures: dict[int, str]
) -> tuple[pa.Array, NdArray]:
    is_good = _to_numpy(pc.match_substring_regex(words, pattern))
    for line, word in zip(lines[~is_good], words.filter(~is_good).to_pylist(), strict=True):
        failures.setdefault(int(line), f"expected {expected}, found {word!r:.80}.")
    return words.filter(is_good), lines[is_good]

"""NumPy arrays, and the integer arithmetic on them that every layer shares."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

NdArray: TypeAlias = NDArray[Any]


def bits_of(numbers: NdArray) -> NdArray:
    """To compare by: -0.0 is not 0, and a NaN equals itself."""
    return numbers.view(f"u{numbers.itemsize}")


def bounds(lengths: NdArray) -> NdArray:
    """Where each of these consecutive runs starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def joined_ranges(starts: NdArray | int, lengths: NdArray) -> NdArray:
    """range(start, start + length) for each pair, joined."""
    offsets = bounds(lengths)
    return np.asarray(np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths))


def splitmix64(seeds: NdArray | np.uint64, steps: NdArray | int = 1) -> NdArray:
    """What SplitMix64 gives so many steps after each seed. All is uint64, and one is an array.

    Stored splits, orders and random draws rest on it, so its values must never change.
    """
    words = seeds + np.asarray(steps, np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ words >> np.uint64(31))


def equal_runs(values: NdArray) -> Iterator[tuple[int, int]]:
    """Where each run of equal values starts and stops."""
    return pairwise([0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)])

"""Random orders as pure functions of a key.

They use only integer arithmetic and a raw bit generator, so no NumPy release can change them.
"""

import hashlib
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparkdata.model.arrays import splitmix64

Indices: TypeAlias = NDArray[np.int64]

_CACHED_VALUES = 1 << 16  # that stay in the processor's cache
_FEISTEL_ROUNDS = 8
_SCRAMBLE_ROUNDS = 4


def derive_key(*parts: int | str) -> int:
    """64 bits from all parts together: (seed 0, epoch 1) has nothing to do with (1, 0)."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big")


def shuffled(count: int, key: int) -> Indices:
    """A uniform permutation of range(count), held whole."""
    # Sorting random bits with the index below them is several times faster than argsort.
    index_mask = np.uint64((1 << count.bit_length()) - 1)
    values, generator = np.arange(count, dtype=np.uint64), np.random.PCG64(key)
    for start in range(0, count, _CACHED_VALUES):
        bits = generator.random_raw(min(_CACHED_VALUES, count - start))
        bits &= ~index_mask
        values[start : start + _CACHED_VALUES] |= bits
    values.sort()
    values &= index_mask
    return values.view(np.int64)


def shuffled_rounds(count: int, rounds: range, key: int) -> Indices:
    """Some of an endless series of uniform permutations of range(count), one in each row."""
    index_mask = np.uint64((1 << count.bit_length()) - 1)
    places = np.arange(rounds.start * count, rounds.stop * count, dtype=np.uint64)
    values = splitmix64(np.uint64(key), places).reshape(-1, count) & ~index_mask
    values |= np.arange(count, dtype=np.uint64)
    values.sort()
    return (values & index_mask).view(np.int64)


def shuffled_at(positions: Indices, count: int, key: int) -> Indices:
    """Some entries of a permutation of range(count) that is never held: a Feistel network."""
    half = np.uint64(max(3, (count.bit_length() + 1) // 2))
    low_mask = np.uint64((1 << int(half)) - 1)
    round_keys = _random_bits(key, _FEISTEL_ROUNDS)
    values = positions.astype(np.uint64)
    outside = np.arange(len(values))
    while len(outside):  # the network permutes a larger range; walk on until back inside
        left, right = values[outside] >> half, values[outside] & low_mask
        for round_key in round_keys:
            left, right = right, left ^ (splitmix64(right + round_key, 0) & low_mask)
        values[outside] = left << half | right
        outside = outside[values[outside] >= count]
    return values.view(np.int64)


def spread_at(positions: Indices, bits: int, key: int) -> Indices:
    """Some entries of a random permutation of range(2**bits) that samples it evenly throughout.

    Any 2**m entries in a row hit each 2**m-th of the range once, at a random place in it. This is
    an Owen-scrambled van der Corput sequence: no step lets a bit depend on a higher one, and
    then the bits are reversed.
    """
    if not bits:
        return positions
    values = positions.astype("<u8")
    one = np.uint64(1)
    for offset, even, odd in _random_bits(key, 3 * _SCRAMBLE_ROUNDS).reshape(-1, 3):
        values += offset
        values ^= values * (even & ~one)
        values *= odd | one
    mirrored = np.packbits(np.unpackbits(values.view(np.uint8)), bitorder="little").view(">u8")
    return np.asarray(mirrored >> np.uint64(64 - bits), np.int64)


def _random_bits(key: int, count: int) -> NDArray[np.uint64]:
    return np.random.PCG64(key).random_raw(count)

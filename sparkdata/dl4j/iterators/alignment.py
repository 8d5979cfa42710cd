"""Several readers that advance together, with their sequences brought to one time axis."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparkdata.arguments import one_of
from sparkdata.dl4j.iterators.encoded_table import EncodedTable
from sparkdata.errors import DataError
from sparkdata.messages import Option
from sparkdata.model.arrays import NdArray
from sparkdata.model.slots import Slot


def checked_mode(mode: Any) -> str:
    """DL4J's upper-case names work too."""
    mode = mode.lower() if isinstance(mode, str) else mode
    return str(one_of("alignment_mode", mode, ("equal_length", "align_start", "align_end")))


def align(
    sequences: Mapping[Slot, NdArray],
    lengths: Mapping[Slot, NdArray],
    mode: str,
    rng: np.random.Generator | None = None,
) -> tuple[dict[Slot, NdArray], dict[Slot, NdArray]]:
    """Brings [N,C,T] arrays that start at step 0 to one T. Returns them, and their masks.

    "align_end" ends each sequence where the longest one of the same example ends. With `rng`,
    each example then moves as a whole to a random place within T.
    """
    ends = np.max(list(lengths.values()), axis=0)
    steps = np.arange(ends.max())
    shifts = rng.integers(len(steps) - ends + 1) if rng else np.zeros_like(ends)
    aligned, masks = {}, {}
    for slot, array in sequences.items():
        starts = shifts + (ends - lengths[slot] if mode == "align_end" else 0)
        is_real = (steps >= starts[:, None]) & (steps < (starts + lengths[slot])[:, None])
        masks[slot] = is_real.astype(np.float32)
        if array.shape[-1] == len(steps) and not starts.any():
            aligned[slot] = array
            continue
        aligned[slot] = np.zeros((*array.shape[:-1], len(steps)), array.dtype)
        was_real = np.arange(array.shape[-1]) < lengths[slot][:, None]
        np.moveaxis(aligned[slot], -1, 1)[is_real] = np.moveaxis(array, -1, 1)[was_real]
    return aligned, masks


def unequal_lengths(found: str) -> DataError:
    return DataError(
        f"Expected sequences of equal length, found {found}. Pass ",
        Option("alignment_mode", "align_start"),
        ' or "align_end" to pad and mask them.',
    )


class ReaderArrays(NamedTuple):
    reader_name: str
    encoded: EncodedTable
    slots: Mapping[Slot, Slot]  # which of its arrays are used, and as what


def batches_in_step(
    readers: Sequence[ReaderArrays], size: int, mode: str, rng: np.random.Generator | None = None
) -> Iterator[dict[Slot, NdArray]]:
    """As in DL4J, an array has a mask only in those batches where it is padded."""
    done = 0
    for batches in itertools.zip_longest(*(each.encoded.batches(size) for each in readers)):
        counts = [len(next(iter(batch.values()))) if batch else 0 for batch in batches]
        if min(counts) < max(counts):
            shorter, longer = (readers[counts.index(n)] for n in (min(counts), max(counts)))
            raise DataError(
                f"Expected as many records from each reader, but {shorter.reader_name} ended "
                f"after {done + min(counts)}, and {longer.reader_name} has more."
            )
        arrays, lengths = {}, {}
        for each, batch in zip(readers, batches, strict=True):
            for source, target in each.slots.items():
                arrays[target] = batch[source]
                if source.mask in batch:
                    lengths[target] = np.count_nonzero(batch[source.mask], axis=1)
        yield _aligned(arrays, lengths, mode, rng, done) if lengths else arrays
        done += counts[0]


def _aligned(
    arrays: dict[Slot, NdArray],
    lengths: Mapping[Slot, NdArray],
    mode: str,
    rng: np.random.Generator | None,
    first_record: int,
) -> dict[Slot, NdArray]:
    if mode != "equal_length":
        sequences, masks = align({slot: arrays[slot] for slot in lengths}, lengths, mode, rng)
        return arrays | sequences | {s.mask: mask for s, mask in masks.items() if not mask.all()}
    for slot, steps in lengths.items():
        if len(others := np.flatnonzero(steps != steps[0])):
            raise unequal_lengths(
                f"{steps[0]} steps of {slot} in sequence {first_record} "
                f"and {steps[others[0]]} in sequence {first_record + others[0]}"
            )
        arrays[slot] = np.ascontiguousarray(arrays[slot][..., : steps[0]])
    return arrays

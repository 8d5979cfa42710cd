"""`output="causal_lm"`: the arguments of a Hugging Face causal model, made on the host."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from sparkdata.devices.device import Device
from sparkdata.errors import DataError, UsageError
from sparkdata.messages import Message, Option, column_spec
from sparkdata.model.arrays import NdArray, joined_ranges
from sparkdata.model.containers import AnyDataSet, flatten
from sparkdata.model.kinds.base import INT64
from sparkdata.model.packed import POSITION_IDS, SEGMENT_IDS, is_packed
from sparkdata.model.padding import NO_LOSS
from sparkdata.model.schema import ArraySchema, Schema, by_slot, infer_schema
from sparkdata.model.slots import Slot, container_of

CAUSAL_LM = Option("output", "causal_lm")

_OWN_MASK = Slot("features", "attention_mask")  # a tokenizer's, stored beside its ids


class CausalLm:
    """The model's loss on what this returns is that of the documents run alone."""

    def __init__(self, schema: Schema, device: Device, is_transformed: bool) -> None:
        self._int64 = partial(device.host_copy, dtype=INT64)
        self._is_packed = is_packed(schema)
        self._slots = None if is_transformed else self._tokens_and_labels(schema)

    def __call__(self, group: AnyDataSet, cuts: Sequence[int]) -> list[dict[str, Any]]:
        """The arrays may be narrower than the schema says. They are read so, and widened last."""
        arrays: dict[Slot, Any] = flatten(group)
        tokens, given = self._slots or self._tokens_and_labels(_schema_of(group))
        is_real = _unmasked(arrays, tokens)
        if _OWN_MASK in arrays:
            is_real &= _aligned(arrays, _OWN_MASK, tokens) != 0
        lengths = is_real.argmin(1)  # up to the first padding
        lengths[is_real[:, 0] & (lengths == 0)] = width = is_real.shape[1]
        if lengths.sum() != np.count_nonzero(is_real):
            raise DataError(
                CAUSAL_LM,
                f" needs padding at the end of a row, but {tokens} has some before a token. "
                "Store the tokens without padding.",
            )
        firsts = np.arange(len(lengths) + 1) * width
        edges = _segment_edges(arrays[POSITION_IDS], lengths) if self._is_packed else firsts
        ids, labels = self._int64(arrays[tokens]), self._int64(arrays[given or tokens])
        if given:
            _check_unshifted(arrays, tokens, given, is_real, edges[:-1])
        is_kept = is_real & _unmasked(arrays, given) if given else is_real
        np.copyto(labels, NO_LOSS, where=~is_kept)
        np.put(labels, edges[:-1], NO_LOSS)
        if arrays[tokens].dtype.kind == "i":  # an embedding has no row for pad_value=-1
            np.copyto(ids, 0, where=(arrays[tokens] < 0) > is_real)
        parts = [slice(*ends) for ends in pairwise([0, *cuts, len(ids)])]
        if self._is_packed:
            others = _segments(self._int64(arrays[POSITION_IDS]), edges, parts)
        else:
            others = ({"attention_mask": self._int64(is_real[part])} for part in parts)
        pairs = zip(parts, others, strict=True)
        return [{"input_ids": ids[part], "labels": labels[part], **own} for part, own in pairs]

    def _tokens_and_labels(self, schema: Schema) -> tuple[Slot, Slot | None]:
        arrays = by_slot(schema)
        if self._is_packed and POSITION_IDS not in arrays:
            raise UsageError(
                CAUSAL_LM,
                ' needs "position_ids" to tell packed documents apart. Select it too.',
            )
        others = (_OWN_MASK, POSITION_IDS, SEGMENT_IDS) if self._is_packed else (_OWN_MASK,)
        tokens = [s for s, a in arrays.items() if s.role == "features" and _are_ids(a)]
        tokens = [slot for slot in tokens if slot not in others]
        if len(tokens) != 1:
            raise _not_one("array of tokens among the features", tokens, schema)
        shape = arrays[tokens[0]].shape
        labels = [
            slot
            for slot, array in arrays.items()
            if slot.role == "labels" and (array.time_axis or array.shape == shape)
        ]
        if labels and not (len(labels) == 1 and _are_ids(arrays[labels[0]])):
            raise _not_one("label sequence, or none", labels, schema)
        return tokens[0], next(iter(labels), None)


def _segment_edges(positions: NdArray, lengths: NdArray) -> NdArray:
    """With the rows end to end. A row's padding becomes one segment, in place."""
    width = positions.shape[1]
    padding = joined_ranges(np.arange(len(lengths)) * width + lengths, width - lengths)
    # FlashAttention pays for each segment.
    np.put(positions, padding, joined_ranges(0, width - lengths))
    is_first = positions == 0
    is_first[:, 0] = True
    return np.append(np.flatnonzero(is_first), positions.size)


def _segments(positions: NdArray, edges: NdArray, parts: list[slice]) -> Iterator[dict[str, Any]]:
    width, lengths = positions.shape[1], np.diff(edges).tolist()
    firsts = edges.searchsorted([0, *(part.stop * width for part in parts)]).tolist()
    for part, (first, last) in zip(parts, pairwise(firsts), strict=True):
        own = (edges[first : last + 1] - part.start * width).astype(np.int32)
        longest = max(lengths[first:last], default=0)
        yield {
            "position_ids": positions[part],
            "use_cache": False,  # a model with a cache does not part documents by their positions
            "cu_seq_lens_q": own,
            "cu_seq_lens_k": own,
            "max_length_q": longest,
            "max_length_k": longest,
        }


def _check_unshifted(
    arrays: Mapping[Slot, NdArray], tokens: Slot, given: Slot, is_real: NdArray, firsts: NdArray
) -> None:
    """`firsts` are where documents begin, with the rows end to end."""
    ids, labels = arrays[tokens], _aligned(arrays, given, tokens)
    has_label = _unmasked(arrays, given)
    is_set = is_real & has_label & (labels != NO_LOSS)
    if not (is_set & (labels != ids)).any():
        return
    if (has_label != _unmasked(arrays, tokens)).any():
        raise _unaligned(given, tokens)
    np.put(is_next := is_real.copy(), firsts, False)
    has_next = is_set[:, :-1] & is_next[:, 1:]
    if has_next.any() and (labels[:, :-1] == ids[:, 1:])[has_next].all():
        raise DataError(
            CAUSAL_LM,
            f" takes labels that line up with their tokens, but {given} holds each next token. "
            "The model would shift them again. Store them unshifted, or leave them out with "
            "export.select([...]).",
        )


def _aligned(arrays: Mapping[Slot, NdArray], slot: Slot, tokens: Slot) -> NdArray:
    if arrays[slot].shape != arrays[tokens].shape:
        raise _unaligned(slot, tokens)
    return arrays[slot]


def _unaligned(slot: Slot, tokens: Slot) -> DataError:
    return DataError(
        CAUSAL_LM,
        f" needs a value of {slot} for each token of {tokens}, but their lengths differ. Join "
        f"input and target into one sequence, with labels that are {NO_LOSS} along the input.",
    )


def _unmasked(arrays: Mapping[Slot, NdArray], slot: Slot) -> NdArray:
    if slot.mask not in arrays:
        return np.ones(arrays[slot].shape, bool)
    is_kept = np.empty(arrays[slot].shape, bool)
    return np.asarray(np.not_equal(np.atleast_2d(arrays[slot.mask].T).T, 0, is_kept))


def _are_ids(array: ArraySchema) -> bool:
    """A sequence, or one column of lists that are equally long."""
    is_list = len(array.columns) <= 1 and array.shape != (1,)
    return array.dtype.kind in "iu" and len(array.shape) == 1 and bool(array.time_axis or is_list)


def _schema_of(batch: AnyDataSet) -> Schema:
    arrays = {s: a for s, a in flatten(batch).items() if isinstance(a, np.ndarray)}
    return infer_schema({s: a for s, a in arrays.items() if not s.is_extra}, container_of(batch))


def _not_one(expected: str, found: list[Slot], schema: Schema) -> UsageError:
    advice = Message("Export ids as ", column_spec('sd.Sequence(column, dtype="int32")'), ".")
    return UsageError(
        CAUSAL_LM,
        f" needs one {expected}, of whole numbers [N, T], but found {schema!r}. ",
        "Choose one with export.select([...])." if len(found) > 1 else advice,
    )

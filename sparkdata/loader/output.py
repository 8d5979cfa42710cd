"""`output=`: a batch as a tuple or a flat dict, which is what most frameworks take."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from sparkdata.arguments import did_you_mean, refusal, shown
from sparkdata.devices.device import Device
from sparkdata.errors import UsageError
from sparkdata.loader.stages.causal_lm import CAUSAL_LM, CausalLm
from sparkdata.messages import Option, column_spec, phrase, quoted
from sparkdata.model.arrays import NdArray
from sparkdata.model.containers import DataSet, MultiDataSet, flatten
from sparkdata.model.packed import POSITION_IDS, SEGMENT_IDS, has_documents, is_packed
from sparkdata.model.padding import NO_LOSS
from sparkdata.model.schema import Schema, row_shapes
from sparkdata.model.slots import Slot

# From a group, and the rows at which its later batches begin, to its batches.
HostStep: TypeAlias = Callable[[Any, Sequence[int]], list[Any]]

_FORMS = ("dataset", "tuple", "dict", "causal_lm")
_PAIR = ("features", "labels")
_USE_CAUSAL_LM = phrase(" Pass {}, which keeps them apart.", CAUSAL_LM)


class OutputForm:
    def __init__(self, output: Any) -> None:
        is_picking = isinstance(output, Mapping) and bool(output)
        if is_picking and all(isinstance(name, str) for name in output.values()):
            self._form, self._picks = "dict", dict(output)
        elif isinstance(output, str) and output in _FORMS:
            self._form, self._picks = output, {}
        else:
            expected = f"{', '.join(map(quoted, _FORMS))} or a dict from keys to names of arrays"
            raise refusal("output", expected, output)
        self._slots: dict[tuple[Slot, ...], dict[Any, Slot]] = {}

    def __call__(self, batch: Any) -> Any:
        if self._form in ("dataset", "causal_lm"):  # which its step has made
            return batch
        if not isinstance(batch, DataSet | MultiDataSet):
            return self._from_collated(batch)
        if self._form == "tuple":
            return batch.features, batch.labels
        arrays = flatten(batch)
        return {key: arrays[slot] for key, slot in self._keys(tuple(arrays)).items()}

    def host_step(
        self, schema: Schema | None, jagged: Collection[Slot], device: Device, is_transformed: bool
    ) -> HostStep | None:
        """What must see each finished batch before its upload. Refuses arrays that do not suit.

        A map-style dataset has no schema, and a transform may change the arrays.
        """
        if self._form == "causal_lm":
            if schema is None:
                raise UsageError(CAUSAL_LM, " is for exports. Write the data with sd.export().")
            if jagged:
                raise UsageError(CAUSAL_LM, " gives padded rows. Leave out ", Option("jagged"), ".")
            return CausalLm(schema, device, is_transformed)
        if self._form != "dict" or schema is None:
            return None
        if is_transformed:
            return self._checked if is_packed(schema) or "input_ids" in self._picks else None
        masks = {slot.mask for slot in jagged}
        shapes = {s: shape for s, (shape, _) in row_shapes(schema).items() if s not in masks}
        keys = self._keys(tuple(shapes))
        if not is_packed(schema):
            return self._checked if _may_learn_padding(keys, shapes) else None
        _check_documents_apart(keys, {s: np.empty((0, *shape)) for s, shape in shapes.items()})
        return self._checked if "input_ids" in keys and "labels" in keys else None

    def _checked(self, group: Any, cuts: Sequence[int]) -> list[Any]:
        keys = self._keys(tuple(arrays := flatten(group)))
        check = _check_documents_apart if has_documents(arrays) else _check_padding_ignored
        check(keys, arrays)
        return [group[a:b] for a, b in pairwise([0, *cuts, None])] if cuts else [group]

    def _keys(self, slots: tuple[Slot, ...]) -> dict[Any, Slot]:
        if slots not in self._slots:
            self._slots[slots] = self._keyed(slots)
        return self._slots[slots]

    def _keyed(self, slots: Collection[Slot]) -> dict[Any, Slot]:
        names: dict[Slot, str] = {}
        for slot in slots:  # in a schema's order, and by its rule
            if not slot.is_mask:
                is_taken = slot.name in names.values()
                names[slot] = f"{slot.role}/{slot.name}" if is_taken else slot.name
        named: dict[str, list[Slot]] = {}
        for slot in slots:
            name = f"{names[slot.masked]}_mask" if slot.is_mask else names[slot]
            named.setdefault(name, []).append(slot)
        picks = self._picked(named)
        for name in picks.values():
            if len(named[name]) > 1:
                raise UsageError(
                    Option("output"),
                    f" cannot tell two arrays apart: {quoted(name)} is the name of both "
                    f"{' and '.join(map(str, named[name]))}. Export one under another name, ",
                    phrase("or take the batch as it is, with {}.", Option("output", "dataset")),
                )
        return {key: named[name][0] for key, name in picks.items()}

    def _picked(self, names: Collection[Any]) -> dict[Any, Any]:
        for name in self._picks.values():
            if name not in names:
                raise UsageError(
                    Option("output"),
                    f" names the array {quoted(name)}, but there are "
                    f"{', '.join(quoted(str(each)) for each in names)}."
                    + did_you_mean(name, map(str, names)),
                )
        return self._picks or {name: name for name in names}

    def _from_collated(self, batch: Any) -> Any:
        """A map-style dataset has no schema: a pair counts as features and labels."""
        if isinstance(batch, tuple | list) and self._form == "tuple":
            return tuple(batch)
        if isinstance(batch, tuple | list) and len(batch) <= len(_PAIR):
            batch = dict(zip(_PAIR, batch, strict=False))
        elif hasattr(batch, "shape"):
            batch = {"features": batch}
        if isinstance(batch, Mapping) and self._form == "dict":
            return {key: batch[name] for key, name in self._picked(batch).items()}
        if isinstance(batch, Mapping) and "features" in batch:
            return batch["features"], batch.get("labels")
        raise UsageError(
            Option("output"),
            f" cannot make a {self._form} of {shown(batch)}: it is not clear what the features and "
            "the labels are. ",
            phrase("Leave it out, and let the dataset or {collate_fn} return a {}.", self._form),
        )


def _check_documents_apart(keys: Mapping[Any, Slot], arrays: Mapping[Slot, Any]) -> None:
    """Refuses packed rows under Hugging Face's names, if its models would mix their documents."""

    def refusal(cause: str) -> UsageError:
        return UsageError(Option("output"), f" gives packed rows {cause}.", _USE_CAUSAL_LM)

    if "attention_mask" in keys and arrays[keys["attention_mask"]].ndim == 2:
        raise refusal(
            'an "attention_mask", which models take for a mask of padding. With it they ignore '
            "position_ids, and documents attend to each other"
        )
    if "input_ids" not in keys or "labels" not in keys:
        return
    if not has_documents(keys.values()):
        raise refusal("no position_ids, so documents would attend to and predict each other")
    ids, labels = arrays[keys["input_ids"]], arrays[keys["labels"]]
    is_causal = keys["input_ids"] == keys["labels"]
    if ids.shape == labels.shape and ids.ndim == 2:
        # Labels that are not their tokens are tags, or are shifted already.
        is_inner = (labels != NO_LOSS) & ~_first_tokens(arrays)
        is_causal |= is_inner.any() and (labels == ids)[is_inner].all()
    if is_causal:
        raise refusal(
            f'their own tokens as "labels". Documents stay apart only with {NO_LOSS} in padding '
            "and at each one's first token, and with the model's cache off"
        )


def _may_learn_padding(keys: Mapping[Any, Slot], slots: Collection[Slot]) -> bool:
    """Hugging Face's losses heed no mask. One under a name of the user's is for their own loss."""
    if "input_ids" not in keys or "labels" not in keys:
        return False
    handed = [slot for key, slot in keys.items() if not str(key).endswith("attention_mask")]
    return keys["labels"].mask in slots and keys["labels"].mask not in handed


def _check_padding_ignored(keys: Mapping[Any, Slot], arrays: Mapping[Slot, Any]) -> None:
    if not _may_learn_padding(keys, arrays):
        return
    labels, mask = arrays[keys["labels"]], arrays[keys["labels"].mask]
    is_ids = labels.dtype.kind in "iu" and labels.shape == mask.shape
    if is_ids and (labels[mask == 0] != NO_LOSS).any():
        raise UsageError(
            Option("output"),
            f' gives "labels" whose padding is not {NO_LOSS}, so a model would learn it. Pass ',
            CAUSAL_LM,
            " for a causal model. For another, export the labels with ",
            column_spec(f"sd.Sequence(column, pad_value={NO_LOSS})"),
            ".",
        )


def _first_tokens(arrays: Mapping[Slot, NdArray]) -> NdArray:
    """Of each packed document. Any step of the padding may count as one."""
    if POSITION_IDS in arrays:
        return np.asarray(arrays[POSITION_IDS] == 0)
    return np.asarray(np.diff(arrays[SEGMENT_IDS], prepend=0) != 0)

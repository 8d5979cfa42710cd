"""`bucket_by=`, `jagged=` and `pad_to=`, checked against the arrays of an export."""

from collections.abc import Collection

from sparkdata.errors import UsageError
from sparkdata.exports.export import Export
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.loader.mix import Mix, snapshots_of
from sparkdata.messages import Option, phrase, quoted
from sparkdata.model.kinds.ragged import may_have_steps
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.schema import Schema
from sparkdata.model.slots import Slot


def check_bucket_by(name: str | None, schema: Schema) -> None:
    varying = [key for key, array in schema.items() if kind_of(array).has_lengths]
    if name is None or name in varying:
        return
    found = f"all examples of it are {schema[name]}" if name in schema else "there is no such array"
    advice = f"Choose from {', '.join(map(quoted, varying))}." if varying else "Leave it out."
    option = Option("bucket_by", name)
    raise UsageError(option, f" needs an array whose length varies, but {found}. {advice}")


def jagged_slots(names: Collection[str], data: Snapshot | Mix) -> set[Slot]:
    """Sparse columns count also where they are so narrow that their array is held dense."""
    encoding, schema = Export(snapshots_of(data)[0])._encoding if names else None, data.schema
    outputs = encoding.outputs if encoding else ()
    sparse = {
        o.slot
        for o in outputs
        if any(c.is_sparse or c.is_one_hot or c.is_multi_hot for c in o.columns)
    }
    varying = [
        key
        for key, array in schema.items()
        if kind_of(array).can_be_jagged or Slot(array.role, array.name) in sparse
    ]
    for name in names:
        if name not in varying:
            found = f"it is {schema[name]}" if name in schema else "there is no such array"
            advice = f"Choose from {', '.join(map(quoted, varying))}. " * bool(varying)
            raise UsageError(
                Option("jagged"),
                f" is for sequences and sparse arrays, but names {quoted(name)}, and {found}. ",
                advice,
                phrase("Only an export with {} keeps vectors sparse.", Option("layout", "compact")),
            )
    return {Slot(schema[name].role, schema[name].name) for name in names}


def check_pad_to(multiple: int, schema: Schema) -> None:
    """Refuses arrays that have steps, but no mask to tell of more."""
    sequences = [array for array in schema.values() if kind_of(array).is_sequence]
    for name, array in schema.items():
        width = (array.shape or [0])[-1] or 0
        is_in_step = may_have_steps((1, *array.shape), array.dtype) and any(
            other.role != array.role and other.shape[-1] == width for other in sequences
        )
        if kind_of(array).is_table and is_in_step and width % multiple:
            raise UsageError(
                Option("pad_to", multiple),
                f" cannot lengthen {quoted(name)}, which has {width:,} steps and no mask, so it "
                "would fall out of step with the sequences. Export it with a mask.",
            )
        if kind_of(array).is_packed and width % multiple:
            raise UsageError(
                Option("pad_to", multiple),
                f" cannot lengthen {quoted(name)}, whose rows are packed to {width:,} steps. ",
                phrase("Export it with a multiple as {pack}."),
            )

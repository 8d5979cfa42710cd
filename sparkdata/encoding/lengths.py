"""What the lengths of sequences must be: alike, within the limits, and fit for packing."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from sparkdata.encoding.cells.cell import MAX_EXAMPLE_BYTES
from sparkdata.encoding.cells.problems import (
    Problem,
    Problems,
    report_lengths,
)
from sparkdata.encoding.columns import Column, Output
from sparkdata.encoding.specs.text import Pack
from sparkdata.encoding.text.tokens import Chats
from sparkdata.messages import column_spec, phrase, quoted
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.ragged import Ragged
from sparkdata.model.slots import Slot

_EMPTY = "an empty or null document has no tokens, so it is in no packed row."
_WHOLE = phrase(
    "A chat is not split unless asked: make {pack} longer, or pass {}.",
    column_spec('pack=sd.Pack(length, too_long="truncate")'),
)
_UNALIGNED = phrase(
    "Packed arrays must line up step for step. For inputs and targets of different lengths, leave "
    "out {pack}. Or join them into one sequence, with labels that are -100 along the input."
)

Steps: TypeAlias = dict[Slot, list[Ragged]]  # of each sequence array: one for each of its columns


def check_equally_long(
    columns: Sequence[Column],
    steps: Sequence[Ragged],
    problems: dict[str, Problems],
    remedy: str = "",
    unit: str = "steps",
) -> None:
    """`remedy` takes the place of the advice to skip the row."""
    first, wanted = columns[0].name, steps[0].lengths

    def expected(row: int) -> str:
        return f"{wanted[row]} {unit} as in {quoted(first)}"

    for column, other in zip(columns[1:], steps[1:], strict=True):
        found, lengths = problems[column.name], other.lengths
        report_lengths(found, lengths != wanted, lengths, expected, remedy, blames_row=not remedy)


def check_example_size(output: Output, lengths: NdArray, problems: Problems) -> None:
    most = MAX_EXAMPLE_BYTES // output.nbytes
    expected = f"at most {most:,} steps ({MAX_EXAMPLE_BYTES >> 20} MB)"
    report_lengths(problems, lengths > most, lengths, expected)


def as_documents(
    outputs: Sequence[Output], pack: Pack, steps: Steps, problems: dict[str, Problems]
) -> Steps:
    """Ready to be packed: all arrays of an example are equally long, and `too_long` is applied."""
    columns = [output.columns[0] for output in outputs]
    firsts = [own[0] for own in steps.values()]
    check_equally_long(columns, firsts, problems, _UNALIGNED)
    lengths, found = firsts[0].lengths, problems[columns[0].name]
    if not columns[0].cell.makes_steps and len(empty := np.flatnonzero(lengths == 0)):
        found.append(Problem(empty, lambda _: _EMPTY, is_fatal=False))
    if pack.too_long == "error":
        expected = f'at most {pack.length:,} steps (too_long="error")'
        remedy = _WHOLE if any(isinstance(column.cell, Chats) for column in columns) else ""
        report_lengths(found, lengths > pack.length, lengths, expected, remedy)
    if pack.too_long != "truncate" or lengths.max(initial=0) <= pack.length:
        return steps
    return {
        slot: [each.shortened(np.minimum(each.lengths, pack.length)) for each in sequences]
        for slot, sequences in steps.items()
    }

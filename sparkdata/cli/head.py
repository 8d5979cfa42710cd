"""sparkdata head."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import click
import numpy as np

import sparkdata
from sparkdata.cli.contact_sheet import draw
from sparkdata.cli.options import storage_option
from sparkdata.encoding.columns import Column
from sparkdata.encoding.text.tokens import TokenArray, token_arrays
from sparkdata.exports.export import Export, encoding_if_any, open_export
from sparkdata.messages import printable
from sparkdata.model.arrays import NdArray
from sparkdata.model.containers import flatten
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.packed import SEGMENT_IDS
from sparkdata.model.padding import NO_LOSS
from sparkdata.model.schema import by_slot
from sparkdata.model.slots import Slot
from sparkdata.sources.images.loading import EncodedImage
from sparkdata.sources.sounds.decoding import seconds_of
from sparkdata.storage.location import StorageOptions
from sparkdata.transforms.boxes import object_slots

_SHOWN_VALUES = 10
_SHOWN_CHARACTERS = 60
_SHOWN_TOKENS = 120  # of each span that is learned, or is not


@click.command()
@click.argument("uri")
@click.option("-n", "--count", type=click.IntRange(1), help="Default: 5, or 32 on a sheet.")
@click.option(
    "--contact-sheet", metavar="FILE", help="Draw the images, with their classes and boxes."
)
@storage_option
def head(
    uri: str, count: int | None, contact_sheet: str | None, storage_options: StorageOptions
) -> None:
    """Show the first examples as a model gets them, with the names of their columns.

    Tokens are also shown as text, with what is learned between « and ».

    \b
    Examples:
      sparkdata head out/iris -n 3
      sparkdata head out/pets --contact-sheet pets.png
    """
    export = open_export(uri, None, storage_options)
    count = count or (32 if contact_sheet else 5)
    described = by_slot(export.schema)
    encoded = [slot for slot, array in described.items() if kind_of(array).stays_encoded]
    objects = object_slots(export.schema)
    if encoded or objects:  # a loader would have to be told a size
        parts: list[Any] = list(export.select(stop=min(count, export.num_examples)))
        batch = type(parts[0]).merge(parts) if parts else None
    else:
        batch = next(iter(sparkdata.DataLoader(export, count, distributed=False)), None)
    if batch is None:
        click.echo("There are no examples.")
        return
    arrays = flatten(batch)
    for slot in objects:  # each row without its padding
        rows = zip(arrays[slot], arrays.pop(slot.mask), strict=True)
        arrays[slot] = [values.T[mask != 0] for values, mask in rows]
    classes = _class_names(export, arrays)
    if contact_sheet:
        draw(export.schema, arrays, classes, contact_sheet)
        click.echo(f"Wrote {batch.num_examples} images to {printable(contact_sheet)}")
        return
    width = max(len(printable(slot)) for slot in arrays)
    outputs = encoding.outputs if (encoding := encoding_if_any(export)) else ()
    columns = {output.slot: output.columns for output in outputs}
    texts = {each.slot: each for each in token_arrays(outputs)}
    for row in range(batch.num_examples):
        click.echo(f"example {row}" + (f": {classes[row]}" if classes else ""))
        for slot, array in arrays.items():
            show = _ENCODED[described[slot].kind] if slot in encoded else _by_column
            click.echo(f"  {printable(slot):{width}}  {show(array[row], columns.get(slot))}")
            for text in _documents(texts[slot], arrays, row) if slot in texts else ():
                click.echo(f"  {'':{width}}  {printable(text)}")


def _documents(array: TokenArray, arrays: Mapping[Slot, NdArray], row: int) -> Iterator[str]:
    """One, or those of a packed row."""
    is_token = arrays[array.slot.mask][row] != 0
    ids = arrays[array.slot][row][is_token]
    labels = arrays[array.labels][row][is_token] if array.labels else np.full(len(ids), NO_LOSS)
    segments = arrays.get(SEGMENT_IDS)
    numbers = np.zeros(len(ids)) if segments is None else segments[row][is_token]
    decode = partial(array.tokenizer.backend.decode, skip_special_tokens=False)
    for document in _runs(numbers, np.arange(len(ids))):
        parts = []
        for run in _runs(labels[document] != NO_LOSS, document):
            ends = [run[: _SHOWN_TOKENS // 2], run[-_SHOWN_TOKENS // 2 :]]
            shown = [run] if len(run) <= _SHOWN_TOKENS else ends
            text = " [...] ".join(
                decode(ids[each][ids[each] != NO_LOSS].tolist()) for each in shown
            )
            parts.append(f"«{text}»" if (labels[run] != NO_LOSS).any() else text)
        yield "".join(parts)


def _runs(keys: NdArray, values: NdArray) -> list[NdArray]:
    return np.split(values, np.flatnonzero(keys[1:] != keys[:-1]) + 1)


def _encoded_image(values: Any, columns: Sequence[Column] | None) -> str:
    height, width = EncodedImage.of(values).size
    name = f"{printable(columns[0].name)}=" if columns else ""
    return f"{name}({height} x {width} pixels in {len(values):,} bytes)"


def _encoded_sound(values: Any, columns: Sequence[Column] | None) -> str:
    name = f"{printable(columns[0].name)}=" if columns else ""
    return f"{name}({seconds_of(values):.2f} seconds in {len(values):,} bytes)"


_ENCODED = {"image": _encoded_image, "audio": _encoded_sound}


def _by_column(values: Any, columns: Sequence[Column] | None) -> str:
    """One example of an array. Its columns lie side by side, on the first axis."""
    if not columns:
        return _preview(values)
    shown = columns[:_SHOWN_VALUES]
    parts = [values]
    if len(columns) > 1:
        parts = np.split(values, np.cumsum([column.width for column in shown]))
        parts = [part[0] if len(part) == 1 else part for part in parts]
    cells = [
        f"{printable(column.name)}={f'({_preview(part)})' if np.size(part) > 1 else _preview(part)}"
        for column, part in zip(shown, parts, strict=False)
    ]
    return "  ".join(cells) + (f"  ... of {len(columns):,} columns" if shown != columns else "")


def _preview(values: NdArray | str | bytes) -> str:
    if isinstance(values, str | bytes):
        more = f" ...  [{len(values)}]" if len(values) > _SHOWN_CHARACTERS else ""
        return f"{printable(repr(values[:_SHOWN_CHARACTERS]))}{more}"
    flat = np.ravel(values)
    text = " ".join(map(str, flat[:_SHOWN_VALUES]))
    more = " ..." if flat.size > _SHOWN_VALUES else ""
    return f"{text}{more}" + (f"  {list(values.shape)}" if more or values.ndim > 1 else "")


def _class_names(export: Export, arrays: Mapping[Slot, NdArray]) -> list[str] | None:
    labels = [slot for slot in by_slot(export.schema) if slot.role == "labels"]
    classes = export.classes
    if classes is None or len(labels) != 1 or by_slot(export.schema)[labels[0]].time_axis:
        return None
    values = arrays[labels[0]]
    return [
        printable(classes[index]) for index in (values if values.ndim == 1 else values.argmax(1))
    ]

"""Checks that the options given with like= or an append agree with the stored encoding."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from sparkdata.arguments import shown
from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.cells.images import Images
from sparkdata.encoding.columns import Column, Output
from sparkdata.encoding.encoding import Encoding, column_to_json
from sparkdata.encoding.options import EncodingOptions, choices_in
from sparkdata.encoding.planning.checks import check_extras
from sparkdata.encoding.planning.outputs import (
    container_for,
    extra_outputs,
    feature_outputs,
    label_outputs,
)
from sparkdata.encoding.planning.remaining_columns import other_columns
from sparkdata.encoding.source_columns import SourceColumns
from sparkdata.encoding.specs.base import LabelRules
from sparkdata.encoding.specs.media import ImageFiles
from sparkdata.encoding.specs.text import with_default_too_long
from sparkdata.encoding.text.tokens import tokenized
from sparkdata.errors import DataError
from sparkdata.messages import phrase, printable
from sparkdata.model.slots import Slot
from sparkdata.sources.images.formats import ImageFormat

_SHOWN = 10


def added_extras(
    options: EncodingOptions,
    source: SourceColumns,
    stored: Encoding,
    appended_to: Collection[Slot] | None,
) -> list[Output]:
    """Rows to be scored may bring an id that the rows trained on had no use for."""
    own = stored.with_role("extras")
    added = [
        output
        for output in extra_outputs(options.extras, source)
        if output.slot not in [each.slot for each in own]
        and (appended_to is None or output.slot in appended_to)
    ]
    check_extras([*own, *added])
    return added


def with_image_settings(
    options: EncodingOptions, source: SourceColumns, stored: Encoding
) -> Encoding:
    """A later source may be the first whose files need `bits` or `drawn_on`."""
    given = _formats_of_reader(source, stored)
    for choices in (options.features, options.label, options.extras):
        for choice in choices_in(choices):
            if isinstance(choice, ImageFiles):
                given[source.find(choice.column).name] = choice._format

    def completed(column: Column) -> Column:
        if not (isinstance(column.cell, Images) and (new := given.get(column.name))):
            return column
        old = column.cell.format
        cell = column.cell.changed(bits=old.bits or new.bits, drawn_on=old.drawn_on or new.drawn_on)
        return replace(column, cell=cell)

    return stored.changed(completed)


def _formats_of_reader(source: SourceColumns, stored: Encoding) -> dict[str, ImageFormat | None]:
    images = [output.columns[0].name for output in stored.outputs if output.image]
    return {n: ImageFormat.from_field(source.find(n).field) for n in images if source.has(n)}


def check_reuse(options: EncodingOptions, source: SourceColumns, stored: Encoding) -> None:
    """An option that is left at its default contradicts nothing."""
    if lines := list(islice(_differences(options, source, stored), _SHOWN)):
        refusal = phrase(
            "An append and {like} reuse the whole stored encoding, but this differs from it "
            "(stored -> new):"
        )
        raise DataError(refusal, *(f"\n  {printable(line)}" for line in lines))


def _differences(
    options: EncodingOptions, source: SourceColumns, stored: Encoding
) -> Iterator[str]:
    features, labels = stored.with_role("features"), stored.with_role("labels")
    labels = tuple(o for o in labels if not ((own := tokenized(o)) and own.gives == "labels"))
    cells = {output.name: output.columns[0].cell for output in labels}
    pad_values = {output.name: output.pad_value for output in labels}

    def rules(array: str) -> LabelRules:
        if isinstance(cell := cells.get(array), Classes):
            return LabelRules(cell, False, pad_values[array])
        return LabelRules(Classes(True), True, pad_values.get(array))

    if (pack := with_default_too_long(options.pack, stored.outputs)) not in (None, stored.pack):
        yield f"pack: {stored.pack} -> {pack}"
        return
    if (container_for(options), stored.container) == ("MultiDataSet", "DataSet"):
        yield "kind: DataSet -> MultiDataSet"
    extras = {output.name: output for output in stored.with_role("extras")}
    for given in extra_outputs(options.extras, source):
        if given.name in extras:
            yield from _compare("extras", [extras[given.name]], [given])
        else:
            yield f"{given.slot}: absent -> present"
    if options.features is not None:
        taken = [*labels, *extras.values()]
        yield from _compare("features", features, feature_outputs(options.features, taken, source))
    elif stored.takes_all_columns and (options.label is not None or not labels):
        known = {source.find(name).name for name in stored.column_names if source.has(name)}
        for name in other_columns(source, known):
            yield f'column "{name}": absent -> present (to ignore it, name the features)'
    if options.features is None:
        yield from _compare_reader(source, stored)
    if options.label is not None:
        yield from _compare(
            "label", labels, label_outputs(options.label, source, stored.container, rules)
        )
    has_classes = options.num_classes is not None or options.classes is not None
    if has_classes and stored.class_label is None:
        yield "classes: none -> some"
    for name, cell in cells.items():
        if isinstance(cell, Classes):
            yield from _compare_classes(options, name, cell)


def _compare_reader(source: SourceColumns, stored: Encoding) -> Iterator[str]:
    formats, default = _formats_of_reader(source, stored), ImageFormat(None, None)
    for column in stored.columns:
        if isinstance(column.cell, Images) and (new := formats.get(column.name)):
            for key, now in vars(new).items():
                if now not in (was := getattr(column.cell.format, key), getattr(default, key)):
                    yield f'{key} of "{column.name}": {was} -> {now}'


def _compare_classes(options: EncodingOptions, array: str, stored: Classes) -> Iterator[str]:
    given, values = options.classes_of(array), stored.values or ()
    if given is not None and not stored.texts_of(given).equals(stored.texts_of(values)):
        yield f"classes: {_listed(values)} -> {_listed(given)}"
    if options.is_regression(array):
        yield "regression: False -> True"
    if stored.one_hot and not options.one_hot:
        yield "one_hot: True -> False"


def _compare(role: str, stored: Sequence[Output], given: Sequence[Output]) -> Iterator[str]:
    names = [[output.name for output in outputs] for outputs in (stored, given)]
    if _differ(*names):
        yield f"arrays of {role}: {_listed(names[0])} -> {_listed(names[1])}"
        return
    for old, new in zip(stored, given, strict=True):
        names = [[column.name for column in output.columns] for output in (old, new)]
        if _differ(*names):
            yield f"columns of {old.name}: {_listed(names[0])} -> {_listed(names[1])}"
            continue
        if (was := tokenized(old)) and (now := tokenized(new)) and was.tokenizer != now.tokenizer:
            yield f"tokenizer of {old.name}: {was.tokenizer!r} -> {now.tokenizer!r}"
            continue
        for key in ("dtype", "pad_value"):
            if getattr(old, key) != getattr(new, key):
                yield f"{key} of {old.name}: {getattr(old, key)} -> {getattr(new, key)}"
        for columns in zip(old.columns, new.columns, strict=True):
            before, after = map(_options_of, columns)
            for key in after if before["kind"] == after["kind"] else ["kind"]:
                if key != "name" and before.get(key) != after[key]:
                    both = before.get(key), after[key]
                    left, right = (shown(each) if key == "vocabulary" else each for each in both)
                    yield f'{key} of "{before["name"]}": {left} -> {right}'


def _options_of(column: Column) -> dict[str, Any]:
    """Its stored form, without what was fitted or found in the rows."""
    return column_to_json(replace(column, cell=column.cell.as_specified(), is_sparse=False))


def _differ(old: Sequence[str], new: Sequence[str]) -> bool:
    """A source may spell a name in another case, but names that trade places do differ."""
    return len(old) != len(new) or any(
        was != now and (now in old or was.casefold() != now.casefold())
        for was, now in zip(old, new, strict=True)
    )


def _listed(values: Sequence[Any]) -> str:
    more = f", ... ({len(values)} in all)" * (len(values) > _SHOWN)
    return f"[{', '.join(map(repr, values[:_SHOWN]))}{more}]"

"""From options and a source's columns to an encoder, by way of at most one pass over the rows."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.binding import Binding
from sparkdata.encoding.buffers import is_text
from sparkdata.encoding.cells.categories import Categories, no_room, vocabulary_name
from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.times import TimeUnit, unit_of
from sparkdata.encoding.columns import Column, Output, innermost
from sparkdata.encoding.encoder import Encoder
from sparkdata.encoding.encoding import Encoding
from sparkdata.encoding.options import EncodingOptions
from sparkdata.encoding.planning.checks import check_packable, check_sharing, check_sizes
from sparkdata.encoding.planning.outputs import container_for, lay_out
from sparkdata.encoding.planning.reuse import added_extras, check_reuse, with_image_settings
from sparkdata.encoding.planning.text_columns import FIRST_ROWS, refuse_text_columns, time_units
from sparkdata.encoding.source_columns import SourceColumns
from sparkdata.encoding.specs.text import with_default_too_long
from sparkdata.encoding.subset import selector_for
from sparkdata.errors import DataError, SparkDataWarning, message_of
from sparkdata.messages import Message, column_spec, quoted
from sparkdata.model.bad_row import BadRow
from sparkdata.model.slots import Slot
from sparkdata.sources.chunk import Chunk, Wanted
from sparkdata.sources.table import Facts


def plan_encoding(
    options: EncodingOptions,
    source: pa.Schema,
    like: Encoding | None = None,
    appended_to: Collection[Slot] | None = None,
    like_facts: Facts | None = None,
) -> "EncodingPlan":
    """Refuses all that can be refused without reading a row.

    `appended_to` are the arrays of the export that is to get these rows, so none may be left out.
    """
    pack = like.pack if like else options.pack
    stored_names = like.column_names if like else ()
    columns = SourceColumns(source, stored_names, bool(pack), options.partition_by)
    if like:
        fresh = added_extras(options, columns, like, appended_to)
        like = replace(like, outputs=(*like.outputs, *fresh)).shared()
        like = with_image_settings(options, columns, like)
        check_reuse(options, columns, like)
        absent = [slot for slot in like.absent_from(columns) if slot not in (appended_to or ())]
        draft = like.without(absent)
    else:
        fresh, absent = lay_out(options, columns), []
        pack = with_default_too_long(pack, fresh)
        draft = Encoding(tuple(fresh), container_for(options), options.features is None, pack)
    check_packable(draft.outputs, pack)
    check_sharing(draft.columns)
    stored = (like_facts or {}) if like else None
    # Without extras, which a test set often has and its training set does not.
    learned = [
        c.name for output in draft.outputs if output.role != "extras" for c in output.columns
    ]
    selector, facts = selector_for(options.subset, columns, learned, stored)
    binding = Binding(draft.outputs, columns, selector, facts)
    if like and absent and appended_to is None:
        _warn_of_absence([output for output in like.outputs if output.slot in absent])
    slots = {output.slot for output in fresh}
    kinds = {name: innermost(kind) for name, kind in binding.types.items()}
    draft = draft.changed(lambda c: _with_units(c, {unit_of(kinds[c.name])}), slots)
    texts = [
        (output, column)
        for output in draft.outputs
        if output.slot in slots
        for column in output.columns
        if isinstance(column.cell, Numbers) and is_text(kinds[column.name])
    ]
    return EncodingPlan(draft, binding, texts)


@dataclass
class Survey:
    """What some rows say of the columns that the options leave open."""

    shaped: dict[Column, Column] = field(default_factory=dict)
    summaries: dict[Column, Any] = field(default_factory=dict)  # as their cells keep them
    units: dict[str, set[TimeUnit]] = field(default_factory=dict)
    nested: set[Column] = field(default_factory=set)  # some rows looked like [[ids]]
    has_rows: bool = False
    unread: BadRow | None = None  # the first row that the source could not give

    def merge(self, later: "Survey") -> "Survey":
        """Takes in the survey of later rows, in place, and returns itself."""
        self.shaped = later.shaped | self.shaped
        self.nested |= later.nested
        self.has_rows |= later.has_rows
        self.unread = self.unread or later.unread
        for column, summary in later.summaries.items():
            self.summaries.setdefault(column, column.cell.new_summary()).absorb(summary)
            column.cell.check(column.name, self.summaries[column])
        for name, units in later.units.items():
            self.units.setdefault(name, set()).update(units)
        return self

    def split(self) -> list["Survey"]:
        """Parts that can each be merged on their own with those at the same position."""
        parts = (Survey(summaries={column: each}) for column, each in self.summaries.items())
        return [replace(self, summaries={}), *parts]

    def trimmed(self) -> "Survey":
        """Without what the vocabularies leave out. Only for the counts of all rows."""
        summaries = {c: c.cell.trimmed(c.name, s) for c, s in self.summaries.items()}
        return replace(self, summaries=summaries)

    def refuse_new_values(self, cause: str, remedy: str) -> None:
        """For the survey of a growing plan, if the rows are written already."""
        for column, tally in self.trimmed().summaries.items():
            if len(tally.texts):
                raise no_room(column.name, tally.texts[0].as_py(), cause, remedy)


class EncodingPlan:
    def __init__(
        self,
        draft: Encoding,
        binding: Binding,
        texts: Sequence[tuple[Output, Column]] = (),
        undated: Collection[str] = (),
        known: Mapping[Column, Categories] | None = None,
    ) -> None:
        """`texts` are columns of numbers that come as text, and have not been looked at yet.

        `undated` names those whose first rows had no timestamp, though later ones may.
        `known` has the cells whose vocabularies grow. The draft's columns lack those vocabularies,
        because each task sends its survey back with the columns as keys.
        """
        self._known = known or {}
        self._draft, self._binding, self._texts, self._undated = draft, binding, texts, undated
        pairs = [(o, c) for o in draft.outputs for c in o.columns]
        open_ones = [
            (o, c) for o, c in pairs if c.shape is None or not c.cell.is_fitted or c.name in undated
        ]
        columns = list(dict.fromkeys(column for _, column in open_ones))
        self._shapeless = [column for column in columns if column.shape is None]
        self._timed = [column for column in columns if column.name in undated]
        self._unfitted = {c: self._known.get(c, c.cell) for c in columns if not c.cell.is_fitted}
        self._leaders = _leaders(self._unfitted)
        self._fits_on_subset = any(cell.fits_on_subset for cell in self._unfitted.values())
        self.has_large_surveys = any(cell.has_large_summary for cell in self._unfitted.values())
        self.survey_wanted: Wanted = binding.wanted(open_ones, with_key=self._fits_on_subset)
        self.facts = binding.facts
        self.unfitted_names = [column.name for column in self._unfitted]

    @property
    def gains_from_first_rows(self) -> bool:
        """Whether they could tell a shape, or show that a float label is no class, early."""
        return bool(self._shapeless) or any(
            isinstance(c.cell, Classes) and pa.types.is_floating(self._binding.types[c.name])
            for c in self._unfitted
        )

    def with_texts_seen(
        self, first_chunk: Callable[[Wanted], Chunk | None], refuse_words: bool = False
    ) -> "EncodingPlan":
        """Settles whether each column of times that come as text counts days or seconds."""
        chunk, binding = None, self._binding
        with suppress(DataError):  # the tasks will meet it again
            chunk = (
                first_chunk(binding.wanted(self._texts, with_key=False)) if self._texts else None
            )
        if chunk is None:
            return self
        if refuse_words:
            refuse_text_columns(self._texts, binding, chunk)
        table = chunk.table.slice(0, FIRST_ROWS)
        seen = {c.name: time_units(binding.read(table, c)) for _, c in self._texts}
        undated = {
            column.name
            for output, column in self._texts
            if seen[column.name] in (None, {"days"}) and _holds_seconds(column, output.dtype)
        }
        slots = {output.slot for output, _ in self._texts}
        draft = self._draft.changed(lambda c: _with_units(c, seen.get(c.name)), slots)
        return EncodingPlan(draft, binding, (), undated, self._known)

    def with_shapes(self, survey: Survey) -> "EncodingPlan":
        draft = self._draft.changed(lambda c: survey.shaped.get(c, c))
        return EncodingPlan(draft, self._binding, self._texts, self._undated, self._known)

    def growing(self) -> "EncodingPlan":
        """With a pass that gives ids to the values that the stored vocabularies lack."""
        known: dict[Column, Categories] = {}

        def opened(column: Column) -> Column:
            if isinstance(cell := column.cell, Categories) and cell.takes_new_values:
                column = replace(column, cell=replace(cell, vocabulary=None))
                known[column] = cell
            return column

        draft = self._draft.changed(opened)
        if not known:
            return self
        return EncodingPlan(draft, self._binding, self._texts, self._undated, known)

    def survey(self, chunks: Iterable[Chunk]) -> Survey:
        """Classes, shapes and units come from all rows, so that splits agree; the rest does not."""
        survey = Survey(
            summaries={column: column.cell.new_summary() for column in self._leaders.values()},
            units={column.name: set() for column in self._timed},
        )
        read, leaders = self._binding.read, self._leaders
        # A column that goes into two arrays counts once.
        counted = {(leaders[c], c.name, c.steps): (c, cell) for c, cell in self._unfitted.items()}
        for chunk in chunks:
            table = chunk.table
            survey.has_rows |= bool(table.num_rows or chunk.bad_rows)
            survey.unread = survey.unread or next(iter(chunk.bad_rows), None)
            subset = self._binding.select_rows(table)[0] if self._fits_on_subset else table
            for column, cell in counted.values():
                values = read(subset if cell.fits_on_subset else table, column)
                cell.count(column.name, column.items(values), survey.summaries[leaders[column]])
            for column in self._timed:
                survey.units[column.name] |= time_units(read(table, column)) or set()
            for column in (each for each in self._shapeless if each not in survey.shaped):
                if column.has_batch_axis(values := read(table, column)):
                    survey.nested.add(column)
                elif shaped := column.shaped_by(values):
                    survey.shaped[column] = shaped
            needs_all = self._unfitted or self._timed
            if not needs_all and len(survey.shaped) == len(self._shapeless):
                break
        return survey

    def finish(self, survey: Survey | None) -> Encoder:
        try:
            encoding = self._fitted(survey or Survey())
        except DataError as error:
            if not (survey and survey.unread):
                raise
            also = "\nWithout such rows: "
            raise DataError(survey.unread.message, also, message_of(error)) from None
        for output in encoding.outputs:
            check_sizes(output)
        check_packable(encoding.outputs, encoding.pack)
        return Encoder(encoding, self._binding)

    def settled_as(self, encoding: Encoding) -> Encoder:
        """For what finish() gave in another process."""
        return Encoder(encoding, self._binding)

    def _fitted(self, survey: Survey) -> Encoding:
        outputs = []
        for output in self._draft.outputs:
            columns = (self._fit(column, survey, output.dtype) for column in output.columns)
            timed = (_with_units(column, survey.units.get(column.name)) for column in columns)
            outputs.append(replace(output, columns=tuple(timed)))
        return replace(self._draft, outputs=tuple(outputs)).shared()

    def _fit(self, column: Column, survey: Survey, dtype: np.dtype[Any]) -> Column:
        if (cell := self._unfitted.get(column)) and self._leaders[column] == column:
            summary = survey.summaries.get(column, cell.new_summary())
            return replace(column, cell=cell.fit(column.name, summary, dtype))
        return _shaped(column, survey) if column.shape is None else column


def _leaders(columns: Collection[Column]) -> dict[Column, Column]:
    """For each, the column that counts and fits for all that share its vocabulary."""
    # One that is one-hot comes last, and so leads: it is the one that refuses new values.
    ordered = sorted(columns, key=lambda column: column.is_one_hot)
    named = {name: column for column in ordered if (name := vocabulary_name(column.cell))}
    return {column: named.get(vocabulary_name(column.cell) or "", column) for column in columns}


def _warn_of_absence(outputs: Sequence[Output]) -> None:
    names = ", ".join(quoted(column.name) for output in outputs for column in output.columns)
    warnings.warn(
        f"The source has no column {names}, so its rows get no "
        f"{' and no '.join(str(output.slot) for output in outputs)}, as rows to be scored do.",
        SparkDataWarning,
        stacklevel=5,
    )


def _with_units(column: Column, seen: Collection[TimeUnit | None] | None) -> Column:
    """Seconds can stand for dates, but not the other way round."""
    if not (seen and any(seen) and isinstance(column.cell, Numbers)):
        return column
    unit: TimeUnit = "seconds" if "seconds" in seen else "days"
    return replace(column, cell=replace(column.cell, time_unit=unit))


def _holds_seconds(column: Column, dtype: np.dtype[Any]) -> bool:
    """Whether it could still switch to seconds. One with statistics cannot: they need the unit."""
    cell = column.cell
    assert isinstance(cell, Numbers)
    is_wide = dtype.itemsize >= (8 if dtype.kind == "f" else 4)
    return (is_wide or not cell.exact) and not cell.needs_statistics


def _shaped(column: Column, survey: Survey) -> Column:
    if column in survey.shaped:
        return survey.shaped[column]
    if column in survey.nested:
        raise DataError(
            f"Each row of {quoted(column.name)} is a list of lists that holds one list, such as a "
            "tokenizer's [[ids]]. It would be one step of many channels. Store the inner list: in "
            f"Spark, with flatten({quoted(column.name)}). If they are channels, pass ",
            column_spec(f'sd.Sequence({quoted(column.name)}, dtype="float32")'),
            ".",
        )
    spec = column_spec(f"sd.Array({quoted(column.name)}, shape=...)")
    raise DataError(
        f"The shape of {quoted(column.name)} is unknown: there are no rows, "
        "or it is null or empty in all.",
        "" if column.steps else Message(" Give it: ", spec, "."),
    )

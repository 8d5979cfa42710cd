"""How an export's rows became arrays: all that it takes to encode more rows alike."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sparkdata.codec.versioning import unsupported
from sparkdata.encoding.buffers import is_null
from sparkdata.encoding.cells.boxes import BoxClasses, Corners
from sparkdata.encoding.cells.canonical import with_nulls
from sparkdata.encoding.cells.categories import Categories, vocabulary_of
from sparkdata.encoding.cells.cell import Cell
from sparkdata.encoding.cells.classes import Classes, ClassValue
from sparkdata.encoding.cells.images import Images
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.sounds import Sounds
from sparkdata.encoding.cells.strings import Strings
from sparkdata.encoding.cells.vocabulary import TextIndex
from sparkdata.encoding.columns import Column, Output, StepLimit
from sparkdata.encoding.source_columns import SourceColumns
from sparkdata.encoding.specs.text import Pack
from sparkdata.encoding.text.tokenizer import Tokenizer
from sparkdata.encoding.text.tokens import Chats, Texts, tokenized
from sparkdata.model.arrays import NdArray
from sparkdata.model.packed import packed_schema
from sparkdata.model.schema import Schema, stored_container
from sparkdata.model.slots import Container, Slot

_CELLS: dict[str, type[Cell]] = {  # by their stored kind
    "number": Numbers,
    "class": Classes,
    "vocabulary": Categories,
    "hashed": Categories,
    "text": Strings,
    "bytes": Strings,
    "image": Images,
    "encoded_image": Images,
    "label_map": Images,
    "boxes": Corners,
    "box_classes": BoxClasses,
    "audio": Sounds,
    "tokens": Texts,
    "chat": Chats,
}
# Format 1 gave a kind another name when it had one of the keys that are now always written.
_OLD_PREFIX = re.compile("^(adjusted|joined|text)_")


@dataclass(frozen=True)
class Encoding:
    outputs: tuple[Output, ...]  # features first
    container: Container
    takes_all_columns: bool = False  # the features were not named: they are all but the label
    pack: Pack | None = None

    @cached_property
    def schema(self) -> Schema:
        arrays = (output.schema for output in self.outputs)
        if self.pack:
            return packed_schema(arrays, self.pack.length)
        return Schema(arrays, self.container)

    @cached_property
    def class_label(self) -> Output | None:
        """The first label of classes: the one whose classes are listed and counted."""
        return next((o for o in self.outputs if isinstance(o.columns[0].cell, Classes)), None)

    @property
    def classes(self) -> Sequence[ClassValue] | None:
        cell = self.class_label.columns[0].cell if self.class_label else None
        return cell.values if isinstance(cell, Classes) else None

    @property
    def columns(self) -> list[Column]:
        return [column for output in self.outputs for column in output.columns]

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def vocabularies(self) -> dict[str, TextIndex]:
        """By name, or else by column. Where a column has two, the second names its array too."""
        found: dict[str, TextIndex] = {}
        for output, column in ((o, c) for o in self.outputs for c in o.columns):
            if isinstance(cell := column.cell, Categories) and cell.vocabulary is not None:
                first = found.setdefault(cell.shared_as or column.name, cell.vocabulary)
                if not (first is cell.vocabulary or first.texts.equals(cell.vocabulary.texts)):
                    found[f"{output.name}.{column.name}"] = cell.vocabulary
        return found

    def with_role(self, role: str) -> tuple[Output, ...]:
        return tuple(output for output in self.outputs if output.role == role)

    def absent_from(self, source: SourceColumns) -> list[Slot]:
        """The arrays that rows to be scored can do without, and of which there is no column."""
        return [
            output.slot
            for output in self.outputs
            if output.role != "features" and not any(source.has(c.name) for c in output.columns)
        ]

    def without(self, slots: Collection[Slot]) -> "Encoding":
        return replace(self, outputs=tuple(o for o in self.outputs if o.slot not in slots))

    def changed(
        self, change: Callable[[Column], Column], only: Collection[Slot] | None = None
    ) -> "Encoding":
        outputs = (
            replace(o, columns=tuple(map(change, o.columns)))
            if only is None or o.slot in only
            else o
            for o in self.outputs
        )
        return replace(self, outputs=tuple(outputs))

    def fixed(self) -> "Encoding":
        """For rows that must agree with another export's, now and after any append."""
        return self._with_categories(
            lambda cell: replace(cell, is_fixed=True) if cell.takes_new_values else cell
        )

    def forgetting(self, gone: Mapping[TextIndex, NdArray]) -> "Encoding":
        """With null in place of the entries that are flagged."""
        new: dict[TextIndex | None, TextIndex] = {
            old: TextIndex(with_nulls(old.texts, flags | is_null(old.texts)))
            for old, flags in gone.items()
        }
        return self._with_categories(
            lambda cell: replace(cell, vocabulary=new.get(cell.vocabulary, cell.vocabulary))
        )

    def forgetting_as(self, other: "Encoding") -> "Encoding":
        """For rows that are to be added to that export, where the ids it forgot mean nothing."""
        gone = {}
        for columns in zip(self.columns, other.columns, strict=False):
            ours, theirs = (vocabulary_of(column.cell) for column in columns)
            if ours and theirs and theirs.texts.null_count:
                gone[ours] = flags = np.zeros(len(ours), bool)
                flags[: len(theirs)] = is_null(theirs.texts)[: len(ours)]
        return self.forgetting(gone)

    def shared(self) -> "Encoding":
        """Each column that names a vocabulary gets that of the first one that has it."""
        owners = {
            cell.shared_as: cell
            for cell in (column.cell for column in reversed(self.columns))
            if isinstance(cell, Categories) and cell.shared_as and cell.is_fitted
        }

        def sharing(cell: Categories) -> Categories:
            owner = owners.get(cell.shared_as or "", cell)
            return replace(cell, vocabulary=owner.vocabulary, is_fixed=owner.is_fixed)

        return self._with_categories(sharing) if owners else self

    def _with_categories(self, change: Callable[[Categories], Categories]) -> "Encoding":
        return self.changed(
            lambda c: replace(c, cell=change(c.cell)) if isinstance(c.cell, Categories) else c
        )

    def to_json(self) -> dict[str, Any]:
        names: set[str | None] = set()

        def listed_once(cell: Categories) -> Categories:
            if cell.shared_as and cell.shared_as in names:
                return replace(cell, vocabulary=None)
            names.add(cell.shared_as)
            return cell

        cells = filter(None, map(tokenized, self.outputs))
        tokenizers = {cell.tokenizer.digest: cell.tokenizer.to_json() for cell in cells}
        return {
            "multi": self.schema.multi,
            "takes_all_columns": self.takes_all_columns,
            "arrays": list(map(_output_to_json, self._with_categories(listed_once).outputs)),
            "pack": self.pack and asdict(self.pack),
        } | ({"tokenizers": tokenizers} if tokenizers else {})

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Encoding":
        stored = document.get("tokenizers", {}).items()
        tokenizers = {digest: Tokenizer.from_json(digest, entry) for digest, entry in stored}
        outputs = tuple(_output_from_json(entry, tokenizers) for entry in document["arrays"])
        given = document.get("pack")
        pack = Pack(given["length"], given["too_long"]) if given else None
        container = stored_container(document)
        return cls(outputs, container, document["takes_all_columns"], pack).shared()


def _output_to_json(output: Output) -> dict[str, Any]:
    return {
        "role": output.role,
        "name": output.name,
        "dtype": output.dtype.name,
        "pad_value": output.pad_value,
        "columns": list(map(column_to_json, output.columns)),
    }


def _output_from_json(entry: Mapping[str, Any], tokenizers: Mapping[str, Tokenizer]) -> Output:
    columns = tuple(
        _column_from_json({**column, "tokenizer": tokenizers.get(column.get("tokenizer"))})
        for column in entry["columns"]
    )
    return Output(
        entry["role"], entry["name"], np.dtype(entry["dtype"]), columns, entry["pad_value"]
    )


def column_to_json(column: Column) -> dict[str, Any]:
    """Leaves out a shape that is not known yet."""
    entry = {"name": column.name, **column.cell.to_json()}
    if column.is_multi_hot:
        entry |= {"kind": "multi_hot", "items": entry["kind"]}
    if column.shape is not None:
        entry["shape"] = list(column.shape)
    return entry | {"sparse": column.is_sparse, "sequence": column.steps and asdict(column.steps)}


def _column_from_json(entry: Mapping[str, Any]) -> Column:
    sequence = entry["sequence"]
    steps = StepLimit(sequence["max_length"], sequence["truncate"]) if sequence else None
    is_multi_hot = entry["kind"] == "multi_hot"
    stored_kind = entry["items" if is_multi_hot else "kind"]
    if (kind := _OLD_PREFIX.sub("", stored_kind)) not in _CELLS:
        raise unsupported("The export's encoding", "kind of column", stored_kind)
    as_written = entry.get("as_written", stored_kind.startswith("text_"))
    cell = _CELLS[kind].from_json({**entry, "kind": kind, "as_written": as_written})
    is_sparse = entry.get("sparse", False)
    return Column(entry["name"], cell, tuple(entry["shape"]), steps, is_multi_hot, is_sparse)

"""JSON Lines as a table, with a column for each top-level key."""

import itertools
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa

from sparkdata.errors import DataError, message_of
from sparkdata.messages import Option, phrase
from sparkdata.model.bad_row import BadRow
from sparkdata.sources.chunk import NUMBERS, Chunk, Wanted, bad_text, column_for
from sparkdata.sources.columnar.metadata import index_columns
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.json.texts import notation_of, with_plain_numbers
from sparkdata.sources.json.values import (
    HALF_PAIR,
    Misfit,
    array_of,
    check_shape,
    has_path,
    has_replaced_text,
    parse_in_bulk,
    parse_object,
    paths_below,
    type_of,
    without_half_pairs,
)
from sparkdata.sources.pieces import Cuts
from sparkdata.sources.table import Facts, FileTable, TableInfo, TaskMap, no_records, spread_sample
from sparkdata.sources.text import reading
from sparkdata.sources.text.cuts import Scanner, cut_text
from sparkdata.sources.text.notation import Notation
from sparkdata.sources.text.numbers import large_whole_number_columns
from sparkdata.sources.text.reading import TextBlock, read_blocks
from sparkdata.storage.concurrency import map_requests

_SAMPLE_SIZE = 1 << 20
_SEARCH_SIZE = 256 << 20
_MAX_KEYS = 200_000
_IF_DOCUMENTS = phrase(
    " For one document a file, pass {}.",
    Option("reader", ("json", {}), python="reader=JacksonRecordReader()"),
)


class JsonTable(FileTable):
    """The columns are the keys found at the start of a few files, and any that the user names."""

    cost_per_byte = 1.5

    def __init__(self, files: Sequence[InputFile], named: Collection[str] = ()) -> None:
        self._named = [name.casefold().replace("`", "") for name in named]
        sampled = spread_sample([file for file in files if file.size] or files)
        size = max(_SAMPLE_SIZE // len(sampled), reading.SAMPLE_SIZE)
        heads = [head for head in map_requests(lambda file: _head(file, size), sampled) if head]
        samples = [list(_objects(head.data.split(b"\n"))) for head in heads]
        records = list(itertools.chain(*samples))
        if not records:
            for head in heads:
                if bad_rows := self._parse_in_python(head, pa.schema([]), {}, {}).bad_rows:
                    raise DataError(bad_rows[0].message, _IF_DOCUMENTS)
            raise no_records(files)
        keys = {key for record in records for key in record}
        if len(keys) > _MAX_KEYS:
            raise DataError(
                f"{files[0]}: expected at most {_MAX_KEYS:,} keys, found {len(keys):,}."
            )
        unseen = [name for name in named if name not in keys and not has_path(records, name)]
        records += _search(files, unseen)
        schema = pa.schema(list(type_of(records)))
        self._notation = Notation.agreed(list(map(notation_of, samples)))
        line = ", ".join(["JSON Lines", *self._notation.describe(), f"{len(schema)} columns"])
        self.files, self.info = files, TableInfo(schema, [line], facts=self._notation.facts)

    def adopt(self, stored: Facts) -> None:
        self._notation = self._notation.completed_by(Notation.from_facts(stored))

    def cut(self, cuts: Cuts, run: TaskMap) -> list[list[Part]]:
        return cut_text(cuts, lambda file: None if _is_array(file) else Scanner(None), run)

    def parse(self, piece: Sequence[Part], wanted: Wanted) -> Iterator[Chunk]:
        # Arrow notices a further key only if it is told all the others. A pass over a few columns
        # does not look for one.
        known = self.info.schema
        usual = set(known.names) - index_columns(known)
        is_whole = self.takes_all_columns and wanted.keys() >= usual
        declared = known if is_whole else pa.schema([known.field(name) for name in wanted])
        as_json = {}
        for name, use in wanted.items():
            if "json" in use and pa.types.is_list(known.field(name).type):
                as_json[name] = name if use == "json" else column_for(name, "json")
        schema = declared
        marks = {name: self._notation.decimal for name, use in wanted.items() if use in NUMBERS}
        for part in piece:
            for block in _blocks(part):
                if not (chunk := None if as_json else _parse_in_arrow(block, schema, is_whole)):
                    chunk = self._parse_in_python(block, declared, marks, as_json)
                    # Integers that have turned into fractions will probably stay so.
                    schema = pa.schema(
                        new if new.type == pa.float64() or pa.types.is_nested(new.type) else old
                        for old, new in zip(schema, chunk.table.schema, strict=False)
                    )
                yield with_plain_numbers(chunk, wanted, self._notation)

    def _parse_in_python(
        self,
        block: TextBlock,
        schema: pa.Schema,
        marks: Mapping[str, str | None],
        as_json: Mapping[str, str],
    ) -> Chunk:
        """`marks` are the decimal marks of the columns whose text will be read as numbers.

        `as_json` names the column for each key whose values are to be handed on as JSON.
        """
        records, numbers = [], []
        bad_rows: list[BadRow] = []
        undecodable = set(block.undecodable_lines())
        fields = [(field.name, field.type, pa.types.is_nested(field.type)) for field in schema]
        fields = [field for field in fields if as_json.get(field[0]) != field[0]]
        used = {name: paths_below(name, self._named) for name in schema.names}
        known = set(self.info.schema.names) if self.takes_all_columns else None
        texts = [name for name in schema.names if name not in marks]
        for index, line in enumerate(block.data.split(b"\n")):
            if not line.strip():
                continue
            name, mended = None, without_half_pairs(line)
            try:
                record = parse_object(mended)
                if known and not known.issuperset(record):
                    filled = (key for key, value in record.items() if value is not None)
                    self.check_columns(filled, block.place(index))
                # In a number, replaced text fails by itself.
                for name in texts if mended != line or index in undecodable else ():
                    if has_replaced_text(record.get(name)):
                        raise Misfit(block.why_undecodable if mended == line else HALF_PAIR)
                for name, data_type, is_nested in fields:
                    if is_nested or type(record.get(name)) in (dict, list):
                        check_shape(record.get(name), data_type, used[name])
            except DataError:
                raise
            except ValueError as error:
                column = name if isinstance(error, Misfit) else None
                bad_rows.append(bad_text(message_of(error), block.place(index), line, column))
            else:
                records.append(record)
                numbers.append(index)
        columns = {
            name: array_of([it.get(name) for it in records], kind, marks.get(name))
            for name, kind, _ in fields
        }
        for key, name in as_json.items():
            dumped = [json.dumps(it.get(key), ensure_ascii=False) for it in records]
            columns[name] = pa.array(dumped, pa.string())
        names = list(dict.fromkeys([*schema.names, *columns]))
        table = pa.table(columns or {"": pa.nulls(len(records))}).select(names)
        return Chunk(table, lambda row: block.place(numbers[row]), bad_rows)


def _blocks(part: Part, size: int | None = None) -> Iterator[TextBlock]:
    blocks = read_blocks(part, None, size)
    first = next(blocks, None)
    if first and not part.start and _opens_array(first):
        yield from _array_as_lines(itertools.chain([first], blocks))
    elif first:
        yield first
        yield from blocks


def _opens_array(block: TextBlock) -> bool:
    return block.data[:4096].translate(None, b" \t\n").startswith((b"[{", b"[]"))


def _is_array(file: InputFile) -> bool:
    with closing(read_blocks(Part(file), None, reading.SAMPLE_SIZE)) as blocks:
        return any(map(_opens_array, itertools.islice(blocks, 1)))


class _Elements(TextBlock):
    def place(self, index: int) -> str:
        return f"{self.name}, element {self.line + index}"


def _array_as_lines(blocks: Iterator[TextBlock]) -> Iterator[TextBlock]:
    """A file that is one array of objects, as pandas writes with orient="records"."""
    document, name, broken = bytearray(), "", False
    for block in blocks:
        document += block.data
        name = block.name
        broken |= bool(block.undecodable)
        if len(document) > reading.MAX_RECORD_SIZE:
            raise DataError(
                f"{name}: expected a JSON array of at most {reading.MAX_RECORD_SIZE >> 20} MB. "
                "Save it as JSON Lines, with one object a line."
            )
    try:
        elements = json.loads(document.decode())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name}: expected a JSON array of objects ({error}).") from None
    if elements:
        lines = [f"{json.dumps(each)}\n" for each in elements]
        replaced = [at for at, line in enumerate(lines, 1) if broken and "\\ufffd" in line]
        yield _Elements("".join(lines).encode(), name, 1, undecodable=replaced)


def _head(file: InputFile, size: int) -> TextBlock | None:
    return next((block for block in _blocks(Part(file), size) if block.data.strip()), None)


def _objects(lines: Sequence[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with suppress(ValueError):
            yield parse_object(without_half_pairs(line))


def _search(files: Sequence[InputFile], keys: list[str]) -> list[dict[str, Any]]:
    """Records with keys that the samples lack, since writers leave null fields out."""
    found: list[dict[str, Any]] = []
    blocks, size = (block for file in files[:1000] for block in _blocks(Part(file))), 0
    while keys and size < _SEARCH_SIZE and (block := next(blocks, None)):
        size += len(block.data)
        for key in list(keys):
            steps = [json.dumps(step, ensure_ascii=False).encode()[1:-1] for step in key.split(".")]
            if steps[-1] + b'"' in block.data:
                lines = [it for it in block.data.split(b"\n") if all(step in it for step in steps)]
                if own := list(
                    itertools.islice((r for r in _objects(lines) if has_path(r, key)), 99)
                ):
                    found += own
                    keys.remove(key)
    return found


def _parse_in_arrow(block: TextBlock, schema: pa.Schema, is_whole: bool) -> Chunk | None:
    found = None if block.undecodable else parse_in_bulk(block.data, schema, refuse_others=is_whole)
    if found is None or large_whole_number_columns(found[0]):
        return None
    table, numbers = found
    return Chunk(table, lambda row: block.place(int(numbers[row])))

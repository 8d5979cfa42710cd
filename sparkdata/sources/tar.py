"""WebDataset's shards: tar files in which the adjacent members of one name are a row."""

import json
import re
import tarfile
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Any, TypeAlias

import pyarrow as pa

from sparkdata.errors import DataError
from sparkdata.messages import printable, quoted
from sparkdata.model.bad_row import BadRow
from sparkdata.sources.chunk import Chunk, Wanted, sentence
from sparkdata.sources.files import InputFile, Part
from sparkdata.sources.json.values import (
    HALF_PAIR,
    array_of,
    check_shape,
    has_path,
    has_replaced_text,
    paths_below,
    type_of,
    without_half_pairs,
)
from sparkdata.sources.pieces import in_groups
from sparkdata.sources.table import FileTable, TableInfo, no_records, spread_sample

# A key's members: each one's extension, and its content. That of a link is None.
Members: TypeAlias = list[tuple[str, bytes | None]]

KEY = "__key__"
_NAME = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)  # cut at the first dot of its last part
_TEXTS = ("txt", "text", "transcript", "cls")
_SAMPLED_FILES, _SAMPLED_KEYS, _SEARCHED_KEYS = 4, 32, 2000
_CHUNK_SIZE, _READ_SIZE, _MAX_MEMBER_SIZE = 8 << 20, 64 << 10, 1 << 30
_ADJACENT = "The members of a key must be adjacent, as `tar --sort=name` writes them."


class TarTable(FileTable):
    """A column "jpg;png" is whichever of these members a key has, as in WebDataset."""

    cost_per_byte = 8.0  # most members are images or sounds, which are checked by decoding

    def __init__(self, files: Sequence[InputFile], named: Collection[str]) -> None:
        self.files, self._named = files, [name.casefold() for name in named]
        found: dict[str, list[Any]] = {}
        for file in spread_sample(files, _SAMPLED_FILES):
            for count, (_, members) in enumerate(islice(_keys(file), _SEARCHED_KEYS), 1):
                for extension, content in members:
                    found.setdefault(extension, []).extend(_sampled(content))
                if count >= _SAMPLED_KEYS and all(_is_in(found, name) for name in self._named):
                    break
        if not found:
            raise no_records(files)
        types = {KEY: pa.string()} | {name: self._type_of(name, found[name]) for name in found}
        types |= {
            name: types[each]
            for name in named
            for each in name.lower().split(";")
            if ";" in name and each in found
        }
        line = printable(f"WebDataset shards with the members {', '.join(found)}")
        self.info = TableInfo(pa.schema(types.items()), [line])

    def _type_of(self, extension: str, values: list[Any]) -> pa.DataType:
        if not extension.endswith("json"):
            return pa.string() if extension.rpartition(".")[2] in _TEXTS else pa.large_binary()
        kind = type_of(values)
        is_whole = pa.types.is_struct(kind) and paths_below(extension, self._named) == [""]
        return pa.string() if is_whole else kind  # an object has no encoding, but its text has

    def parse(self, piece: Sequence[Part], wanted: Wanted) -> Iterator[Chunk]:
        extensions = {each for name in wanted for each in name.lower().split(";")}
        for file in (part.file for part in piece):
            keys = _keys(file, extensions.__contains__)
            for group in in_groups(keys, _size_of, _CHUNK_SIZE):
                yield self._chunk(file, group, list(wanted))

    def _chunk(self, file: InputFile, keys: list[tuple[str, Members]], names: list[str]) -> Chunk:
        places, rows, bad_rows = [], [], []
        for key, members in keys:
            place, row = f"{file}, key {quoted(key)}", {}
            try:
                for name in names:
                    row[name] = key if name == KEY else self._value(name, members)
            except (ValueError, RecursionError) as error:
                bad_rows.append(BadRow(sentence(printable(error)), place, name, {KEY: key}))
            else:
                places.append(place)
                rows.append(row)
        columns = {name: self._column(name, [row[name] for row in rows]) for name in names}
        return Chunk(pa.table(columns), places.__getitem__, bad_rows)

    def _value(self, name: str, members: Members) -> Any:
        present = [extension for extension, _ in members]
        extension = next((each for each in name.lower().split(";") if each in present), name)
        if present.count(extension) != 1:
            raise ValueError(f"expected one such member, found {', '.join(present)}. {_ADJACENT}")
        if (content := dict(members)[extension]) is None:
            raise ValueError("expected a file, found a link. Use `tar -h --hard-dereference`")
        kind = self.info.schema.field(name).type
        if kind == pa.large_binary():
            return content
        text = content.decode("utf-8-sig")
        if not extension.endswith("json"):
            return text.strip() if extension.endswith("cls") else text
        value = json.loads(mended := without_half_pairs(content))
        if mended != content and has_replaced_text(value):
            raise ValueError(HALF_PAIR)
        if kind == pa.string() and not isinstance(value, str):
            return text
        check_shape(value, kind, paths_below(name, self._named))
        return value

    def _column(self, name: str, values: list[Any]) -> pa.Array:
        kind = self.info.schema.field(name).type
        return pa.array(values, kind) if kind == pa.large_binary() else array_of(values, kind, None)


def _sampled(content: bytes | None) -> list[Any]:
    """What a member tells of its column's type."""
    try:
        return [json.loads(without_half_pairs(content))] if content else []
    except (ValueError, RecursionError):
        return []


def _is_in(found: dict[str, list[Any]], name: str) -> bool:
    paths = ((found[each], path) for each in found for path in paths_below(each, name.split(";")))
    return name == KEY or any(not path or has_path(values, path) for values, path in paths)


def _size_of(key: tuple[str, Members]) -> int:
    return sum(tarfile.BLOCKSIZE + len(content or b"") for _, content in key[1])


def _keys(
    file: InputFile, is_wanted: Callable[[str], bool] = lambda name: name.endswith("json")
) -> Iterator[tuple[str, Members]]:
    for key, members in groupby(_members(file, is_wanted), lambda member: member[0]):
        yield key, [member[1:] for member in members]


def _members(
    file: InputFile, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[str, str, bytes | None]]:
    """Each one's key, extension and content, in one pass from the front."""
    try:
        with file.open() as opened, tarfile.open(None, "r|", opened, _READ_SIZE) as archive:
            stream: Any = archive.fileobj
            for member in iter(archive.next, None):
                archive.members.clear()  # type: ignore[attr-defined]  # or it keeps them all
                if member.isdir() or not (name := _NAME.fullmatch(member.name)):
                    continue
                extension, content = name[2].lower(), None
                if member.isfile() and is_wanted(extension):
                    if member.size > _MAX_MEMBER_SIZE:
                        raise DataError(f"{file}: the member {quoted(member.name)} is over 1 GB.")
                    content = archive.extractfile(member).read()  # type: ignore[union-attr]
                yield name[1].encode(errors="backslashreplace").decode(), extension, content
            # tarfile takes a cut or a damaged header for the end. Only zeros follow the real one.
            rest = iter(partial(stream.read, _READ_SIZE), b"")
            if {any(block) for block in rest} != {False}:
                raise tarfile.ReadError("its members are not followed by its end mark alone")
    except tarfile.TarError as error:
        raise DataError(
            f"{file} is no tar file, or a damaged or incomplete one ({printable(error)}). Copy it "
            'again, or choose the files with a glob such as "*.tar".'
        ) from None

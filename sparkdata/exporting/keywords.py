"""The options of an export, declared once for every door: the functions, the flags and --config.

To add one, declare it in a group below, and read it in `make_request` or give EncodingOptions a
field of its name. The commands import this module, so it must not import pyspark or pyarrow.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypedDict, TypeVar, get_args

from sparkdata.arguments import did_you_mean
from sparkdata.exports.export import Export
from sparkdata.exports.log.layout import Compression, LayoutName
from sparkdata.exports.write.publish import Mode
from sparkdata.storage.location import StorageOptions, Uri

if TYPE_CHECKING:
    from sparkdata.dl4j.readers.base import RecordReader
    from sparkdata.encoding.specs.text import Pack
    from sparkdata.encoding.subset import Subset

F = TypeVar("F", bound=Callable[..., Any])


class Keyword(NamedTuple):
    default: Any
    help: str  # of its flag
    metavar: str | None = None


class _Columns(TypedDict, total=False):
    features: Annotated[
        Any, Keyword(None, "Such as a,b,c or 0..63. Default: all but the label.", "COLUMNS")
    ]
    label: Annotated[Any, Keyword(None, "By name or index; -1 is the last.", "COLUMNS")]
    extras: Annotated[
        Mapping[str, Any] | None,
        Keyword(None, "Carried beside the features, such as id=rid:text,weight.", "COLUMNS"),
    ]
    num_classes: Annotated[int | None, Keyword(None, "Labels are the integers 0..N-1.", "N")]
    classes: Annotated[Sequence[Any] | None, Keyword(None, "Labels are these values.", "A,B,C")]
    regression: Annotated[bool, Keyword(False, "Labels are numbers.")]
    one_hot: Annotated[bool, Keyword(True, "Without: int64 class indices.")]
    pack: Annotated[
        "int | Pack | None",
        Keyword(None, "Join sequences into rows, such as 2048 or 2048:truncate.", "LENGTH"),
    ]


class _Shards(TypedDict, total=False):
    batch_size: Annotated[int | None, Keyword(None, "Examples per file, for DL4J.", "N")]
    shard_size: Annotated[int | str, Keyword("64MB", "Bytes per file. Default: 64MB.", "SIZE")]
    layout: Annotated[
        LayoutName | None, Keyword(None, "compact: no padding, but not for DL4J. Default: dl4j.")
    ]
    compression: Annotated[Compression | None, Keyword(None, "Block by block; implies compact.")]
    shuffle: Annotated[
        bool | None, Keyword(None, "Store the rows in a random order. Default: class folders only.")
    ]
    seed: Annotated[int, Keyword(0, "Of that order. Default: 0.", "N")]


class _Commit(TypedDict, total=False):
    mode: Annotated[Mode, Keyword("error", "If OUTPUT exists. replace swaps partitions.")]


class _Partition(TypedDict, total=False):
    partition: Annotated[
        str | None, Keyword(None, "A name for these rows, such as 2026-01-04.", "NAME")
    ]
    partition_by: Annotated[
        str | None, Keyword(None, "Each value of this column is a partition.", "COLUMN")
    ]


class _Splits(TypedDict, total=False):
    like: Annotated[
        Export | Uri | None,
        Keyword(None, "Reuse that export's columns, classes and vocabularies.", "URI"),
    ]
    subset: Annotated[
        "Subset | None", Keyword(None, "Only rows that hash into this part of 0:1.", "START:STOP")
    ]


class _Input(TypedDict, total=False):
    on_bad_row: Annotated[Literal["fail", "skip"], Keyword("fail", "Default: fail.")]
    reader: Annotated["RecordReader | None", Keyword(None, "Default: CSV, JSON or Parquet.")]


class StorageKeywords(TypedDict, total=False):
    storage_options: Annotated[
        StorageOptions,
        Keyword(
            None, "For fsspec, such as endpoint_url=http://localhost:9000. Repeatable.", "KEY=VALUE"
        ),
    ]


class ExportKeywords(_Columns, _Shards, _Commit, _Partition, _Splits, _Input, StorageKeywords): ...


class StreamKeywords(_Columns, _Shards, _Partition, _Splits, _Input, StorageKeywords): ...


class ToDatasetsKeywords(_Columns, _Splits, StorageKeywords): ...


class ReadKeywords(StorageKeywords, total=False):
    version: Annotated[int | None, Keyword(None, "Default: the newest.")]


def declared(keywords: type) -> dict[str, tuple[Any, Keyword]]:
    """Each one's type and description, in order."""
    return {name: get_args(hint) for name, hint in inspect.get_annotations(keywords).items()}


def with_defaults(keywords: type, given: Mapping[str, Any], caller: str) -> dict[str, Any]:
    defaults = {name: keyword.default for name, (_, keyword) in declared(keywords).items()}
    for name in given:
        if name not in defaults:
            raise TypeError(
                f"{caller} got an unexpected keyword argument {name!r}."
                + did_you_mean(name, defaults)
            )
    return {**defaults, **given}


def takes(keywords: type) -> Callable[[F], F]:
    """Spells out `**options` for help() and inspect.signature, as Unpack does for editors."""

    def sign(function: F) -> F:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        at = sum(p.kind is not p.KEYWORD_ONLY for p in own)
        own[at:at] = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=keyword.default,
                annotation=getattr(hint, "__forward_arg__", hint),
            )
            for name, (hint, keyword) in declared(keywords).items()
        ]
        vars(function)["__signature__"] = signature.replace(parameters=own)
        return function

    return sign

"""The specs of text and bytes, kept or tokenized, and how their tokens are packed."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, cast

from sparkdata.arguments import one_of, refusal, shown, whole_number
from sparkdata.encoding.cells.strings import Strings
from sparkdata.encoding.columns import Column, Output, StepLimit
from sparkdata.encoding.source_columns import ColumnKey, column_key
from sparkdata.encoding.specs.base import Choice, Pick, Spec, optional_size, set_fields
from sparkdata.encoding.text.chat import check_template
from sparkdata.encoding.text.tokenizer import resolve
from sparkdata.encoding.text.tokens import Chats, Texts
from sparkdata.errors import UsageError
from sparkdata.messages import quoted
from sparkdata.model.padding import NO_LOSS


@dataclass(frozen=True)
class Text(Spec):
    """A column kept as text, which loads as an object array [N] of str. Null is empty."""

    column: ColumnKey

    def _pick(self, choice: Choice) -> Pick:
        return Pick(Column(choice.name, Strings("text")), "object")


@dataclass(frozen=True)
class Bytes(Spec):
    """A binary column kept as it is, which loads as an object array [N]. Null is empty."""

    column: ColumnKey

    def _pick(self, choice: Choice) -> Pick:
        return Pick(Column(choice.name, Strings("bytes")), "object")


@dataclass(frozen=True)
class Tokens(Spec):
    """One column of text or several, each tokenized by itself, joined, and ended as a document.

    `tokenizer` is a name on the Hub, a folder or an object, and is stored with the encoding.
    `loss_on` names the columns that are learned, and adds labels that are -100 elsewhere.
    A null, and a document beyond `max_length`, are bad rows.
    """

    columns: ColumnKey | Iterable[ColumnKey]
    tokenizer: Any
    _: KW_ONLY
    loss_on: ColumnKey | Iterable[ColumnKey] | None = None
    max_length: int | None = None

    def __post_init__(self) -> None:
        columns = _column_keys("columns", self.columns)
        learned = None if self.loss_on is None else _column_keys("loss_on", self.loss_on)
        if not set(learned or ()) <= set(columns):
            raise refusal("loss_on", f"among the columns {shown(list(columns))}", self.loss_on)
        set_fields(
            self,
            columns=columns,
            loss_on=learned,
            max_length=optional_size("max_length", self.max_length, 1),
            tokenizer=resolve(self.tokenizer),
        )
        if not self.tokenizer.around_text[1]:
            raise UsageError(
                "The tokenizer has no end-of-text token to end a document with. Pass a tokenizer "
                "of transformers whose eos_token is set."
            )

    @property
    def _keys(self) -> tuple[Any, ...]:
        return cast(tuple[Any, ...], self.columns)

    def _pick(self, choice: Choice) -> Pick:
        learned = None if self.loss_on is None else choice.key in cast(Any, self.loss_on)
        cell = Texts(self.tokenizer, "target" if choice.label else "ids", learned)
        if not cell.around:
            raise UsageError(
                f"The tokenizer cannot encode {quoted(choice.name)} as a target. If it translates, "
                "pass it as an object whose tgt_lang is set."
            )
        return _token_pick(choice, cell, self.max_length)


@dataclass(frozen=True)
class Chat(Spec):
    """A column of lists of {role, content}, through the tokenizer's chat template.

    It adds labels in which only the assistant's turns are learned, each with the token that ends
    it. A chat with nothing to learn, or beyond `max_length`, is a bad row.
    """

    column: ColumnKey
    tokenizer: Any
    _: KW_ONLY
    max_length: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        max_length = optional_size("max_length", self.max_length, 1)
        set_fields(self, max_length=max_length, tokenizer=resolve(self.tokenizer))
        check_template(self.tokenizer.library)

    def _pick(self, choice: Choice) -> Pick:
        cell = Chats(self.tokenizer, "target" if choice.label else "ids")
        return _token_pick(choice, cell, self.max_length)


@dataclass(frozen=True)
class Pack:
    """For `pack=`: joins the examples' sequences into rows of `length` steps, by best fit.

    A longer document is "split" into pieces, is cut off at its end ("truncate"), or is a bad row
    ("error"). No other is split. By default a chat is a bad row, and all else is split.
    """

    length: int
    too_long: Literal["split", "truncate", "error"] | None = None

    def __post_init__(self) -> None:
        set_fields(self, length=whole_number("The length of packed rows", self.length))
        one_of("too_long", self.too_long, ("split", "truncate", "error", None))


def with_default_too_long(pack: Pack | None, outputs: Iterable[Output]) -> Pack | None:
    """A chat is not split: its rest would be learned without the question that it answers."""
    if not pack or pack.too_long:
        return pack
    has_chats = any(isinstance(output.columns[0].cell, Chats) for output in outputs)
    return Pack(pack.length, "error" if has_chats else "split")


def _column_keys(name: str, given: Any) -> tuple[ColumnKey, ...]:
    if not (keys := given if isinstance(given, list | tuple) else [given]):
        raise refusal(name, "a column or a list of columns", given)
    return tuple(map(column_key, keys))


def _token_pick(choice: Choice, cell: Texts | Chats, max_length: int | None) -> Pick:
    own, end = cell.tokenizer.pad_id, cell.tokenizer.around_text[1] or [0]
    pad_value = NO_LOSS if choice.label else end[-1] if own is None else own
    return Pick(Column(choice.name, cell, (), StepLimit(max_length)), pad_value=pad_value)

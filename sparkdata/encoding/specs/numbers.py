"""The specs of numbers: single ones, arrays of one shape, and sequences."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from types import EllipsisType
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from sparkdata.arguments import flag, one_of, refusal, whole_number
from sparkdata.encoding.buffers import is_list, is_text, plain_type
from sparkdata.encoding.cells.numbers import FITTED_FILLS, Numbers
from sparkdata.encoding.columns import Column, StepLimit, innermost
from sparkdata.encoding.source_columns import ColumnKey, column_key
from sparkdata.encoding.specs.base import Choice, Pick, Spec, optional_size, set_fields, shape_in
from sparkdata.encoding.specs.categorical import Categorical
from sparkdata.errors import UsageError
from sparkdata.messages import column_spec, phrase, quoted


@dataclass(frozen=True)
class Numeric(Spec):
    """A column of numbers, booleans, dates (days) or timestamps (seconds), typed or as text.

    In this order: `fill` replaces null and NaN with a number, or the column's "mean" or "median";
    `clip` is (low, high), with None for an open end; `log1p`; and `standardize` gives mean 0 and
    deviation 1. An integer or a time that `dtype` would round is a bad value unless `exact` is
    False. With `...` as `column`, it is for all the other columns.
    """

    column: ColumnKey | EllipsisType
    _: KW_ONLY
    dtype: Any = None
    fill: float | Literal["mean", "median"] | None = None
    log1p: bool = False
    exact: bool = True
    clip: tuple[float | None, float | None] | None = None
    standardize: bool = False

    def __post_init__(self) -> None:
        set_fields(
            self,
            column=... if self.column is ... else column_key(self.column),
            log1p=flag("log1p", self.log1p),
            clip=None if self.clip is None else _bounds(self.clip),
            standardize=flag("standardize", self.standardize),
        )
        _check_numbers(self)
        fractional = {
            "log1p": self.log1p,
            "standardize": self.standardize,
            'fill="mean"': self.fill == "mean",
        }
        for name, is_used in fractional.items():
            if is_used and self.dtype and np.dtype(self.dtype).kind != "f":
                raise UsageError(f"{name} needs a float dtype, not {self.dtype}.")
        low, high = self.clip or (None, None)
        if self.log1p and (low is None or low <= -1):
            for name, value in (("fill", self.fill), ("clip", high)):
                if isinstance(value, int | float) and value <= -1:
                    raise UsageError(
                        f"{name} comes before log1p, so it must be above -1, not {value}."
                    )

    def _pick(self, choice: Choice) -> Pick:
        cell = Numbers(self.fill, self.log1p, self.exact, self.clip, self.standardize)
        if cell.needs_statistics and not choice.steps and choice.shape != ():
            raise UsageError(
                f"Column {quoted(choice.name)} holds lists or vectors, but standardize and a fill "
                'of "mean" or "median" are for single numbers. Use a normalizer when loading.'
            )
        return Pick(choice.numbers(cell, choice.shape, choice.steps), self.dtype)


@dataclass(frozen=True)
class Array(Spec):
    """A column of lists, nested lists or Spark ML vectors of one shape; by default the data's."""

    column: ColumnKey
    _: KW_ONLY
    shape: int | tuple[int, ...] | None = None
    dtype: Any = None
    fill: float | None = None
    exact: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_numbers(self)
        if self.shape is not None:
            sizes = self.shape if isinstance(self.shape, list | tuple) else [self.shape]
            if not sizes:
                raise UsageError(
                    phrase(
                        "shape needs at least one axis. For one number, use {}.",
                        column_spec("sd.Numeric"),
                    )
                )
            set_fields(
                self, shape=tuple(whole_number("Each size in shape", size) for size in sizes)
            )

    def _pick(self, choice: Choice) -> Pick:
        shape = self.shape if isinstance(self.shape, tuple) else shape_in(choice.type) or None
        return Pick(choice.numbers(Numbers(self.fill, False, self.exact), shape), self.dtype)


@dataclass(frozen=True)
class Sequence(Spec):
    """A column of lists of varying length, padded at the end and masked: [N,T] or [N,C,T].

    A list beyond `max_length` is a bad value, unless `truncate` cuts off its "end" (or True) or
    its "start". Give a Categorical as `column` to turn the steps into ids. By default, labels
    that are whole numbers are padded with -100, which losses ignore, and all else with 0.
    """

    column: ColumnKey | Categorical
    _: KW_ONLY
    dtype: Any = None
    max_length: int | None = None
    truncate: bool | Literal["start", "end"] = False
    pad_value: float | None = None
    fill: float | None = None
    exact: bool = True

    def __post_init__(self) -> None:
        _check_numbers(self)
        if not isinstance(self.column, Categorical):
            super().__post_init__()
        elif self.fill is not None:
            raise UsageError("A Categorical has an id for null, so it takes no fill.")
        set_fields(
            self,
            max_length=optional_size("max_length", self.max_length, 1),
            pad_value=None if self.pad_value is None else _number("pad_value", self.pad_value),
        )
        if math.isnan(self.pad_value or 0):
            raise UsageError("pad_value cannot be NaN, which a mask would not cancel.")
        if one_of("truncate", self.truncate, (False, True, "start", "end")) and not self.max_length:
            raise UsageError("truncate needs a max_length.")

    def _pick(self, choice: Choice) -> Pick:
        name, kind = choice.name, plain_type(choice.type)
        truncate = "end" if self.truncate is True else self.truncate or None
        steps = StepLimit(self.max_length, truncate)
        if isinstance(self.column, Categorical):
            column = Column(name, self.column._cell(choice), (), steps)
            return Pick(column, self.dtype, False, self.column.one_hot, self.pad_value)
        shape, item = shape_in(kind.value_type) if is_list(kind) else (), innermost(kind)
        are_names = is_text(item) and self.dtype is None
        if (classes := choice.classes) and shape == () and (classes.is_fitted or are_names):
            if self.fill is not None:
                raise UsageError(f"The steps of {quoted(name)} are classes, so it takes no fill.")
            return Pick(Column(name, classes, (), steps), self.dtype, pad_value=self.pad_value)
        column = Column(name, Numbers(self.fill, False, self.exact), shape, steps)
        is_integer = pa.types.is_integer(item)
        may_be_one_list = shape is None or (shape and getattr(kind, "list_size", 0) == 1)
        if is_integer and may_be_one_list and not (self.dtype or "").startswith("float"):
            column = replace(column, shape=None, may_be_tokens=True)
        return Pick(column, self.dtype, shape == () and is_integer, None, self.pad_value)


def _check_numbers(spec: Numeric | Array | Sequence) -> None:
    set_fields(
        spec,
        dtype=None if spec.dtype is None else _dtype_name(spec.dtype),
        fill=_fill(spec),
        exact=flag("exact", spec.exact),
    )


def _fill(spec: Numeric | Array | Sequence) -> float | str | None:
    if isinstance(spec, Numeric) and isinstance(spec.fill, str):
        if spec.fill not in FITTED_FILLS:
            raise refusal("fill", 'a finite number, "mean" or "median"', spec.fill)
        return spec.fill
    return None if spec.fill is None else _number("fill", spec.fill)


def _bounds(given: Any) -> tuple[float | None, float | None] | None:
    """Infinity is an open end too: TOML has no None."""
    if isinstance(given, list | tuple | np.ndarray) and len(given) == 2:
        low, high = (
            None if end is None or end == open_end else _number("Each end of clip", end)
            for end, open_end in zip(given, (-math.inf, math.inf), strict=True)
        )
        if (-math.inf if low is None else low) <= (math.inf if high is None else high):
            return None if low is None and high is None else (low, high)
    raise refusal("clip", "(low, high) with low <= high, and None for an open end", given)


def _dtype_name(given: Any) -> str:
    try:
        dtype = np.dtype(given)
    except (TypeError, ValueError):
        dtype = np.dtype(object)
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise refusal("dtype", 'a boolean, integer or float type such as "float32"', given)
    return str(dtype.name)


def _number(name: str, value: Any) -> float:
    """Whole numbers become ints, so that 0 and 0.0 give the same stored encoding."""
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if not isinstance(value, Real) or math.isinf(value):
        raise refusal(name, "a finite number", value)
    number = float(value)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number

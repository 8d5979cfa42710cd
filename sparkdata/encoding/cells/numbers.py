"""Values to numbers of one type, with nothing lost silently."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sparkdata.encoding.buffers import matches, take
from sparkdata.encoding.cells.cell import Cell
from sparkdata.encoding.cells.parsing import NumberGroup, ParsedNumbers, parse_numbers
from sparkdata.encoding.cells.problems import Problems, report
from sparkdata.encoding.cells.statistics import Distribution
from sparkdata.encoding.cells.times import SECONDS_PER_DAY, TimeUnit
from sparkdata.errors import DataError
from sparkdata.messages import Option, column_spec, phrase, quoted
from sparkdata.model.arrays import NdArray

_SAFE_FLOAT = 2.0**53
_NOT_A_NUMBER = phrase(
    "If the column holds categories, use {}. To carry it as it is, use {}.",
    Option("categorical", python="sd.Categorical"),
    Option("extras", "COLUMN:text", "sd.Text"),
)
_LIKE_A_DATE = r"\s*(\d{1,4}([-/.]\d\d?[-/.]|[- ]\pL{3,9}\.?[- ])|\pL{3,9} \d\d?, )\d{1,4}\b.*"
_NOT_A_DATE = "Dates must exist, and be written as 2024-01-31 or 2024-01-31 23:59:00."
_MISSING = phrase(
    "To replace such values, give a fill, as in {}.",
    Option("fill", 0, "sd.Numeric(..., fill=0) or sd.Sequence(column, fill=0)"),
)
_INEXACT = column_spec("exact=False")
_CLIP = phrase("To raise such values, use {}.", column_spec("sd.Numeric(column, clip=(0, None))"))
_NOT_WHOLE = phrase("Use a float dtype, or {}.", _INEXACT)
_ROUNDED = phrase(
    'Give it a wider type, as in {} or "float64"; use {} for an id; or allow rounding with {}.',
    column_spec('sd.Numeric(column, dtype="int64")'),
    column_spec("sd.Categorical"),
    _INEXACT,
)
_COUNTS_DAYS = phrase(
    "A column counts either days or seconds. For seconds, export it anew with {}, from rows that "
    "include timestamps.",
    column_spec('sd.Numeric(column, dtype="float64")'),
)
FITTED_FILLS = ("mean", "median")


@dataclass(frozen=True)
class Numbers(Cell):
    """The steps come in this order: fill, clip, log1p, standardize."""

    fill: float | str | None = None  # a number, "NaN", or one of FITTED_FILLS
    log1p: bool = False
    exact: bool = True
    clip: tuple[float | None, float | None] | None = None
    standardize: bool = False
    time_unit: TimeUnit | None = None  # None: no date or timestamp was seen, or it was not stored
    fill_value: float | None = None  # fitted, for one of FITTED_FILLS
    mean: float | None = None  # fitted, as is `std`, for `standardize`
    std: float | None = None
    kind: str = "number"

    use = "number"

    def __post_init__(self) -> None:
        if isinstance(self.fill, float) and math.isnan(self.fill):
            object.__setattr__(self, "fill", "NaN")  # which, unlike NaN, equals itself

    @property
    def needs_statistics(self) -> bool:
        return self.standardize or self.fill in FITTED_FILLS

    @property
    def is_fitted(self) -> bool:
        return not self.needs_statistics or (self.fill_value, self.std) != (None, None)

    @property
    def has_large_summary(self) -> bool:
        return self.fill == "median"

    @property
    def lasting_steps(self) -> list[str]:
        return ["scaled by log1p"] * self.log1p + ["standardized"] * self.standardize

    @property
    def keeps_values(self) -> bool:
        return not (self.clip or self._rescales)

    @property
    def keeps_zeros(self) -> bool:
        """Whether what a sparse vector leaves out, or all of a null one, is stored as zero."""
        low, high = self.clip or (None, None)
        return not (self.fill or self.standardize) and (low or 0) <= 0 <= (high or 0)

    @property
    def replacement(self) -> float | None:
        """What a missing value becomes, before the other steps."""
        if isinstance(self.fill, str):
            return math.nan if self.fill == "NaN" else self.fill_value
        return self.fill

    def encode(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> NdArray:
        """May return a view of the array's own memory."""
        parsed = self._parse(array, problems)
        if len(invalid := parsed.invalid):
            is_date = is_like_date(array, invalid)
            report(problems, invalid[is_date], array, "a number or a date", _NOT_A_DATE)
            report(problems, invalid[~is_date], array, "a number", _NOT_A_NUMBER)
        if self.exact and not self._rescales:
            report(problems, parsed.oversize, array, "an integer of at most 64 bits", _ROUNDED)
        result, *others = (self._convert(group, array, dtype, problems) for group in parsed.groups)
        if others or len(parsed.missing):
            result = result.copy()
        for group, values in zip(parsed.groups[1:], others, strict=True):
            result[group.positions] = values
        if self.fill is None:
            report(problems, parsed.missing, array, "a number", _MISSING)
        elif len(parsed.missing):
            result[parsed.missing] = self.replacement if self.keeps_values else self._filled()
        return result

    def as_specified(self) -> "Numbers":
        return replace(self, time_unit=None, fill_value=None, mean=None, std=None)

    def new_summary(self) -> Distribution:
        return Distribution()

    def count(self, column: str, array: pa.Array, distribution: Distribution) -> None:
        """Adds the values that are not bad."""
        problems: Problems = []
        parsed = self._parse(array, problems)
        values = np.empty(len(array))
        for group in parsed.groups:
            values[group.positions] = group.values
        for left_out in [
            parsed.missing,
            parsed.invalid,
            *(problem.positions for problem in problems if problem.is_fatal),
        ]:
            values[left_out] = np.nan
        with np.errstate(all="ignore"):
            adjusted = self._adjusted(values)
        is_good = np.isfinite(adjusted)
        distribution.missing += len(parsed.missing)
        if self.fill in FITTED_FILLS:
            raw = distribution.raw if self.fill == "mean" else distribution.ranks
            raw.add(values[is_good & np.isfinite(values)])
        if self.standardize:
            distribution.adjusted.add(adjusted[is_good])

    def fit(self, column: str, distribution: Distribution, dtype: np.dtype[Any]) -> "Numbers":
        def statistic(value: float | None) -> float:
            if value is None:
                raise DataError(
                    f"Column {quoted(column)} has no number to take statistics from: "
                    "it is null or bad in every row that is exported."
                )
            return value

        fitted = self
        if self.fill in FITTED_FILLS:
            is_mean = self.fill == "mean"
            fill = statistic(distribution.raw.mean if is_mean else distribution.ranks.median)
            fitted = replace(self, fill_value=fill if dtype.kind == "f" else round(fill))
        if not self.standardize:
            return fitted
        moments = distribution.adjusted
        if self.fill not in (None, "NaN"):
            moments = moments.with_repeated(float(fitted._filled()), distribution.missing)
        return replace(fitted, mean=statistic(moments.mean), std=moments.std or 1.0)

    @property
    def _rescales(self) -> bool:
        return self.log1p or self.standardize

    def _filled(self) -> Any:
        fill = np.array([self.replacement], np.float64 if self._rescales else None)
        return self._adjusted(fill)[0]

    def _adjusted(self, values: NdArray) -> NdArray:
        if self.clip:
            values = _clipped(values, *self.clip)
        if self.log1p:
            values = np.log1p(values, dtype=np.float64)
        if self.mean is not None and self.std:
            values = np.subtract(values, self.mean, dtype=np.float64) / self.std
        return values

    def _parse(self, array: pa.Array, problems: Problems) -> ParsedNumbers:
        """With dates and timestamps in the column's one unit."""
        parsed = parse_numbers(array)
        unit = self.time_unit or ("days" if len(parsed.units) > 1 else None)
        for index, group in enumerate(parsed.groups):
            if unit is None or group.unit in (None, unit):
                continue
            if unit == "seconds":
                values = np.multiply(group.values, SECONDS_PER_DAY, dtype=np.float64)
            else:
                values, rest = np.divmod(group.values, SECONDS_PER_DAY)
                positions = np.arange(len(array))[group.positions]
                report(problems, positions[rest != 0], array, "a date with no time", _COUNTS_DAYS)
            parsed.groups[index] = group._replace(values=values)
        return parsed

    def _convert(
        self, group: NumberGroup, array: pa.Array, dtype: np.dtype[Any], problems: Problems
    ) -> NdArray:
        with np.errstate(all="ignore"):
            values = self._adjusted(group.values)
            if dtype.kind == "f":
                result = values.astype(dtype, copy=False)
                faults = self._float_faults(group, values, result)
            else:
                whole = np.floor(values, dtype=np.float64) if values.dtype.kind == "f" else values
                result = whole.astype(dtype, copy=False)
                faults = self._integer_faults(values, whole, dtype)
            for is_bad, expected, remedy in faults:
                if is_bad.any():
                    positions = np.arange(len(array))[group.positions][is_bad]
                    report(problems, positions, array, expected, remedy)
        return result

    def _float_faults(
        self, group: NumberGroup, values: NdArray, result: NdArray
    ) -> Iterator[tuple[NdArray, str, str]]:
        if not (is_finite := np.isfinite(result)).all():
            yield np.isinf(group.values) & ~is_finite, "a finite number", ""
            if self.log1p:
                yield (group.values <= -1) & ~is_finite, "a number above -1 for log1p", _CLIP
            yield ~is_finite, f"a number in the range of {result.dtype}", "Give it a wider dtype."
        if group.is_exact and self.exact and not self._rescales:
            is_rounded = result.astype(values.dtype) != values
            if values.dtype.kind != "f":  # rounded up out of range, where casts may saturate
                is_rounded |= result >= np.float64(integer_range(values.dtype)[1] + 1)
            if self.clip:
                is_rounded &= values == group.values  # a bound is a measurement
            yield is_rounded, f"a value that {result.dtype} holds exactly", _ROUNDED

    def _integer_faults(
        self, values: NdArray, whole: NdArray, dtype: np.dtype[Any]
    ) -> Iterator[tuple[NdArray, str, str]]:
        low, high = integer_range(dtype)
        if values.dtype.kind == "f":
            if self.exact:
                yield whole != values, "a whole number", _NOT_WHOLE
            is_outside = (whole < float(low)) | (whole >= float(high + 1))
        else:
            own_low, own_high = integer_range(values.dtype)
            is_outside = (whole < max(low, own_low)) | (whole > min(high, own_high))
        yield is_outside, f"a number from {low} to {high} ({dtype})", "Give it a wider dtype."
        if values.dtype.kind == "f" and self.exact:
            yield lost_digits(whole)


def _clipped(values: NdArray, low: float | None, high: float | None) -> NdArray:
    """Integers stay integers where the bounds allow it, since a float64 would lose digits."""
    if values.dtype.kind != "f" and not (isinstance(low, float) or isinstance(high, float)):
        least, most = integer_range(values.dtype)
        low, high = (
            least if low is None else max(low, least),
            most if high is None else min(high, most),
        )
        if low <= high:
            return np.asarray(np.clip(values, low, high))
        low, high = (low, None) if low > most else (None, high)
    return np.asarray(np.clip(values.astype(np.float64, copy=False), low, high))


def is_like_date(texts: pa.Array, positions: NdArray) -> NdArray:
    return matches(take(texts, positions), _LIKE_A_DATE)


def lost_digits(floats: NdArray) -> tuple[NdArray, str, str]:
    """Floats too large to be exact integers, as pandas makes of ids when one is missing."""
    return (
        np.abs(floats, dtype=np.float64) >= _SAFE_FLOAT,
        "an integer",
        'A float this large has lost digits: keep the column as integers ("Int64" in pandas).',
    )


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))

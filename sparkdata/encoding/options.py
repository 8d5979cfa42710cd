"""The arguments of an export that say how rows become arrays."""

import datetime
import decimal
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from sparkdata.arguments import class_list, flag, refusal, shown, whole_number
from sparkdata.encoding.cells.classes import (
    MAX_CLASSES,
    REGRESSION,
    Classes,
    ClassValue,
    compact,
)
from sparkdata.encoding.source_columns import ColumnKey, column_key
from sparkdata.encoding.specs.base import Spec
from sparkdata.encoding.specs.categorical import Categorical
from sparkdata.encoding.specs.text import Chat, Pack, Tokens
from sparkdata.encoding.subset import Subset
from sparkdata.errors import UsageError
from sparkdata.messages import column_spec, named, phrase

ColumnChoice: TypeAlias = ColumnKey | Spec | EllipsisType


@dataclass(frozen=True)
class EncodingOptions:
    """Once built, `features` and `label` are None, a tuple of choices, or a dict of such tuples."""

    features: Any = None
    label: Any = None
    num_classes: Any = None  # like `classes`, maybe a dict by the name of a label array
    classes: Any = None
    regression: Any = False  # or the names of the label arrays that it holds for
    one_hot: bool = True
    subset: Subset | None = None
    extras: Any = None  # None, or a dict of tuples of choices
    pack: Pack | None = None  # may be given as its length
    partition_by: str | None = None

    def __post_init__(self) -> None:
        is_named = isinstance(self.regression, list | tuple | Set)
        if not isinstance(self.extras, Mapping | None):
            expected = 'a dict from names to columns, such as {"id": sd.Text("rid"), "weight": "w"}'
            raise refusal("extras", expected, self.extras)
        checked = {
            "extras": _each(self.extras or None, lambda given: _choices("extras", given)),
            "features": _each(self.features, lambda given: _choices("features", given)),
            "label": _each(self.label, lambda given: _choices("label", given)),
            "num_classes": _each(self.num_classes, _class_count),
            "classes": _each(self.classes, _class_values),
            "regression": tuple(self.regression)
            if is_named
            else flag("regression", self.regression),
            "one_hot": flag("one_hot", self.one_hot),
            "pack": _pack(self.pack),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.subset is not None and not isinstance(self.subset, Subset):
            raise refusal("subset", "like sd.Subset(0, 0.9)", self.subset)
        if not isinstance(self.partition_by, str | None):
            raise refusal("partition_by", "one column, by its name", self.partition_by)
        if ... in _keys(self.label) + _keys(self.extras) or _keys(self.features).count(...) > 1:
            raise UsageError("`...` stands for all other columns: use it once, among the features.")
        self._check_label_arguments()

    @property
    def fixes_classes(self) -> bool:
        """Whether the labels can be encoded without a search for their classes."""
        arrays = self.label if isinstance(self.label, dict) else {"": self.label or ()}
        return not any(
            self.classes_of(name) is None
            and (
                choice.vocabulary is None
                if isinstance(choice, Categorical)
                else self._may_be_class(name, choice)
            )
            for name, choices in arrays.items()
            for choice in choices
        )

    @property
    def keys(self) -> list[Any]:
        """The names, indices and `...` of the features and the label."""
        return self.feature_keys + _keys(self.label) + _keys(self.extras)

    @property
    def feature_keys(self) -> list[Any]:
        return _keys(self.features)

    @property
    def tokenizes(self) -> bool:
        choices = choices_in(self.features) + choices_in(self.label) + choices_in(self.extras)
        return any(isinstance(choice, Tokens | Chat) for choice in choices)

    @property
    def named_columns(self) -> list[str]:
        """The columns that are given by name, not by index."""
        key = self.subset.key if self.subset else None
        choices: list[Any] = list(key) if isinstance(key, tuple) else [key]
        choices += [*self.keys, self.partition_by]
        return list(dict.fromkeys(name for name in choices if isinstance(name, str)))

    def classes_of(self, array: str) -> Any:
        count, values = (
            given.get(array) if isinstance(given, dict) else given
            for given in (self.num_classes, self.classes)
        )
        if count and values and count != len(values):
            raise UsageError(
                named("num_classes"),
                f" is {count}, but ",
                named("classes"),
                f" lists {len(values)}.",
            )
        return values or (range(count) if count else None)

    def is_regression(self, array: str) -> bool:
        if any(array in given for given in (self.num_classes, self.classes) if type(given) is dict):
            return False
        return array in self.regression if isinstance(self.regression, tuple) else self.regression

    def _may_be_class(self, array: str, choice: ColumnChoice) -> bool:
        return isinstance(choice, str | int) and not (self.is_regression(array) or self.pack)

    def _check_label_arguments(self) -> None:
        arrays = list(self.label) if isinstance(self.label, dict) else []
        for name in ("num_classes", "classes", "regression"):
            given = getattr(self, name)
            is_by_array = isinstance(given, tuple if name == "regression" else dict)
            for array in given if is_by_array else ():
                if array not in arrays:
                    raise UsageError(
                        f"{name} names the array {array!r}, but label is no dict with it."
                    )
        for array in arrays or [""]:
            has_classes = self.classes_of(array) is not None
            if has_classes and self.regression is True and not arrays:
                raise UsageError(
                    phrase(
                        "With {} there are no classes: leave out {} and {}.",
                        REGRESSION,
                        named("num_classes"),
                        named("classes"),
                    )
                )


def keys_of(choice: ColumnChoice) -> tuple[Any, ...]:
    """Each a name, an index or `...`."""
    return choice._keys if isinstance(choice, Spec) else (choice,)


def choices_in(given: Any) -> list[ColumnChoice]:
    """Of all arrays of the features, the label or the extras."""
    arrays = given.values() if isinstance(given, dict) else [given or ()]
    return [choice for choices in arrays for choice in choices]


def _keys(given: Any) -> list[Any]:
    return [key for choice in choices_in(given) for key in keys_of(choice)]


def _each(given: Any, check: Callable[[Any], Any]) -> Any:
    if not isinstance(given, Mapping):
        return None if given is None else check(given)
    if not given or not all(isinstance(name, str) and name for name in given):
        raise UsageError(f"Expected a dict whose keys name the arrays, found {shown(given)}.")
    return {name: check(value) for name, value in given.items()}


def _choices(name: str, given: Any) -> tuple[ColumnChoice, ...]:
    if isinstance(given, Set):
        raise UsageError(f"The order of {name} matters: pass a list, not a set.")
    is_many = isinstance(given, Iterable) and hasattr(type(given), "__len__")
    listed = list(given) if is_many and not isinstance(given, str | bytes) else [given]
    if not listed:
        raise UsageError(named(name), " lists no columns. Name some, or leave it out.")
    try:
        return tuple(
            one if isinstance(one, Spec | EllipsisType) else column_key(one) for one in listed
        )
    except UsageError:
        raise UsageError(
            named(name),
            " takes names, indices and specs such as ",
            column_spec("sd.Numeric"),
            f", not {shown(given)}.",
        ) from None


def _pack(given: Any) -> Pack | None:
    return given if isinstance(given, Pack | None) else Pack(whole_number("pack", given))


def _class_count(given: Any) -> int:
    count = whole_number("num_classes", given)
    if count > MAX_CLASSES:
        raise UsageError(f"There can be at most {MAX_CLASSES:,} classes, not {count:,}.")
    return count


def _class_values(given: Any) -> Any:
    values = list(map(_class_value, class_list(given, _stored_texts)))
    _class_count(len(values))
    return compact(values)


def _stored_texts(values: list[Any]) -> Any:
    values = list(map(_class_value, values))
    return Classes(False, values).texts_of(values).to_pylist()


def _class_value(value: Any) -> ClassValue:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, datetime.date | decimal.Decimal):
        return str(value)
    if isinstance(value, float) and not np.isfinite(value):
        raise UsageError(f"A class cannot be {value}.")
    if not isinstance(value, str | int | float):
        raise refusal("A class", "a text, a number or a boolean", value)
    return int(value) if isinstance(value, float) and value.is_integer() else value

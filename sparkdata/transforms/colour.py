"""Steps that change the values of pixels and leave them in place, so labels take no part.

A step only draws a table with a row for each example. A kernel then paints by it.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from sparkdata.arguments import refusal
from sparkdata.errors import DataError
from sparkdata.model.arrays import NdArray
from sparkdata.transforms.augmentation import (
    Shape,
    anywhere,
    pair_of_numbers,
    probability,
    range_of,
    tried_sizes,
)
from sparkdata.transforms.draws import Draws

Amount = float | tuple[float, float]

ADJUSTMENTS = ("brightness", "contrast", "saturation", "hue")  # numbered as in transform.cl


class Jitter(NamedTuple):
    # float32 [N, 3 + 2 * turns]: the picture's height, its width and one over its area, and for
    # each turn the number of an adjustment and its factor
    table: NdArray
    is_bgr: bool


class Erasure(NamedTuple):
    table: NdArray  # int32 [N, 2, 2]: from and to in rows, and then in columns


class ColourStep(ABC):
    @abstractmethod
    def _draw(
        self, paint: "Paint", size: NdArray, channels: int, dtype: np.dtype[Any], draws: Draws
    ) -> Jitter | Erasure:
        """`size` is [2, N]: of each picture, which padding may follow below and to the right."""


@dataclass(frozen=True)
class Paint:
    """A colour step in its place in a pipeline."""

    step: ColourStep
    purpose: str
    name: str  # of the array
    is_bgr: bool
    is_padded: bool = False  # by PadToBatch, whose mask tells the pictures' sizes

    def check(self, shape: Shape, mask_shape: Shape | None, name: str) -> None:
        is_jitter = isinstance(self.step, ColorJitter)
        if len(shape) != 4 or (is_jitter and shape[1] not in (1, 3)):
            raise DataError(
                f"{self.step!r} needs images [N,C,H,W]{' of 1 or 3 channels' * is_jitter}, "
                f"but an example of {name} has shape {list(shape[1:])}."
            )

    def draw(
        self, shape: Shape, dtype: np.dtype[Any], draws: Draws, mask: NdArray | None
    ) -> Jitter | Erasure:
        size = np.broadcast_to(shape[-2:], (shape[0], 2)).T
        if self.is_padded and mask is not None:
            size = np.array([np.count_nonzero(edge, 1) for edge in (mask[:, :, 0], mask[:, 0])])
        return self.step._draw(self, size, shape[1], dtype, draws)


class ColorJitter(ColourStep):
    """Adjusts each image by random amounts, in a random order, with torchvision's formulas.

    Each argument is how far a factor may lie from 1, or its (low, high). `hue` is a shift from 0,
    of at most half a turn.
    """

    def __init__(
        self, brightness: Amount = 0, contrast: Amount = 0, saturation: Amount = 0, hue: Amount = 0
    ) -> None:
        given = zip(ADJUSTMENTS, (brightness, contrast, saturation, hue), strict=True)
        self._ranges = {name: ends for name, amount in given if (ends := _factors(name, amount))}

    def __repr__(self) -> str:
        ranges = (f"{name}=({low:g}, {high:g})" for name, (low, high) in self._ranges.items())
        return f"ColorJitter({', '.join(ranges)})"

    def _draw(
        self, paint: Paint, size: NdArray, channels: int, dtype: np.dtype[Any], draws: Draws
    ) -> Jitter:
        if dtype != np.uint8 and dtype.kind != "f":
            raise DataError(
                f"{self!r} needs uint8, or floats from 0 to 1, but {paint.name} has {dtype}. "
                "Convert it first."
            )
        # Grey has no saturation and no hue. With nothing to adjust, a factor of 1 fills the table.
        ranges = {n: r for n, r in self._ranges.items() if channels == 3 or n in ADJUSTMENTS[:2]}
        ranges = ranges or {"brightness": (1, 1)}
        purposes = (f"{paint.purpose}/{name}{use}" for use in ("", "/turn") for name in ranges)
        shares, turns = np.split(draws.uniform(*purposes).T, 2, axis=1)
        low, high = np.array(list(ranges.values())).T
        order, numbers = turns.argsort(1), np.array(list(map(ADJUSTMENTS.index, ranges)))
        factors = np.take_along_axis(low + (high - low) * shares, order, 1)
        table = np.empty((len(order), 3 + 2 * len(ranges)), np.float32)
        table[:, :2], table[:, 2] = size.T, 1 / np.maximum(size.prod(0), 1)
        table[:, 3::2], table[:, 4::2] = numbers[order], factors
        return Jitter(table, paint.is_bgr)


class RandomErasing(ColourStep):
    """Zeros a random rectangle of each image with probability `p`.

    It has a share of the area within `scale`, and a height over width within `ratio`.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: tuple[float, float] = (0.02, 0.33),
        ratio: tuple[float, float] = (0.3, 3.3),
    ) -> None:
        self._p = probability("p", p)
        self._scale, self._ratio = range_of("scale", scale), range_of("ratio", ratio)
        if self._scale[1] > 1:
            raise refusal("scale", "shares of the image's area, such as (0.02, 0.33)", scale)

    def __repr__(self) -> str:
        return f"RandomErasing({self._p}, scale={self._scale}, ratio={self._ratio})"

    def _draw(
        self, paint: Paint, size: NdArray, channels: int, dtype: np.dtype[Any], draws: Draws
    ) -> Erasure:
        purpose = paint.purpose
        tried = tried_sizes(size, self._scale, self._ratio, draws, purpose)[::-1]
        fits = (tried < size[:, None]).all(0)
        is_erased = fits.any(0) & (draws.uniform(purpose)[0] < self._p)
        sides = tried[:, fits.argmax(0), np.arange(fits.shape[1])].astype(np.int64) * is_erased
        corners = anywhere(size - sides, draws, purpose)
        return Erasure(np.array([corners, corners + sides]).T.astype(np.int32, order="C"))


def _factors(name: str, amount: Any) -> tuple[float, float] | None:
    """None if they change nothing."""
    plain, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
    ends: Any = 0 if amount is None else amount
    if isinstance(ends, Real):
        ends = max(plain - float(ends), least), plain + float(ends)
    low, high = pair_of_numbers(ends)
    if not least <= low <= high <= most:
        expected = "a number from 0, or (low, high) with 0 <= low <= high"
        if name == "hue":
            expected = "a number from 0 to 0.5, or (low, high) within -0.5 and 0.5"
        raise refusal(name, expected, amount)
    return None if low == high == plain else (low, high)

"""Crops, flips and resizes of images [N,C,H,W], for `DataLoader(augment=...)`.

A step says only how it changes the Geometry. Kernels and decoders then move the pixels.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from sparkdata.arguments import refusal, whole_number
from sparkdata.errors import DataError, UsageError
from sparkdata.model.arrays import NdArray
from sparkdata.transforms.draws import Draws
from sparkdata.transforms.geometry import COLUMNS, ROWS, Geometry

Shape: TypeAlias = tuple[int, ...]
SizeArgument: TypeAlias = int | tuple[int, int]

_ATTEMPTS = 10  # at a box that fits, as in torchvision
_IGNORED = 255  # the class that Pascal VOC and Cityscapes leave out of the loss


class Augmentation(ABC):
    _resizes = _pads = False
    _ignore: int | None = None  # as given: what it pads label maps with

    def _size_after(self, height: int, width: int) -> tuple[int, int]:
        return height, width

    @abstractmethod
    def _move(self, geometry: Geometry, draws: Draws, purpose: str) -> None: ...


class _Crop(Augmentation):
    def __init__(self, size: SizeArgument) -> None:
        self._size, self._padding = _pair("size", size, 1), (0, 0)

    def _corners(self, spare: NdArray, draws: Draws, purpose: str) -> NdArray:
        """[2, N]: each example's first row and column in the padded image, at most `spare`."""
        return np.rint(spare / 2).astype(np.int64)

    def _spare(self, height: Any, width: Any) -> Shape:
        (rows, columns), (above, beside) = self._size, self._padding
        return height + 2 * above - rows, width + 2 * beside - columns

    def _size_after(self, height: int, width: int) -> tuple[int, int]:
        if min(self._spare(height, width)) < 0:
            raise DataError(
                f"{self!r} does not fit into images of {height} x {width} pixels. "
                "Crop less, and check that the batch is [N,C,H,W]."
            )
        return self._size

    def _move(self, geometry: Geometry, draws: Draws, purpose: str) -> None:
        tops, lefts = self._corners(np.array(self._spare(*geometry.size)), draws, purpose)
        geometry.crop((tops - self._padding[0], lefts - self._padding[1]), self._size)


class RandomCrop(_Crop):
    """Puts `padding` zeros around each image, then cuts out `size`: one number, or (H, W).

    Label maps are padded with `ignore`, the class that the loss leaves out: by default 255.
    """

    def __init__(
        self, size: SizeArgument, padding: SizeArgument = 0, *, ignore: int | None = None
    ) -> None:
        super().__init__(size)
        self._padding = _pair("padding", padding, 0)
        self._pads, self._ignore = any(self._padding), _ignore(ignore)

    def __repr__(self) -> str:
        return f"RandomCrop({self._size}, padding={self._padding})"

    def _corners(self, spare: NdArray, draws: Draws, purpose: str) -> NdArray:
        return anywhere(spare, draws, purpose)


class CenterCrop(_Crop):
    """Cuts `size` out of the middle. Half of an odd margin rounds to even, as in torchvision."""

    def __repr__(self) -> str:
        return f"CenterCrop({self._size})"


class _Flip(Augmentation):
    _axis: int

    def __init__(self, p: float = 0.5) -> None:
        self._p = probability("p", p)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._p})"

    def _move(self, geometry: Geometry, draws: Draws, purpose: str) -> None:
        geometry.flip(self._axis, draws.uniform(purpose)[0] < self._p)


class HorizontalFlip(_Flip):
    """Mirrors each image with probability `p`."""

    _axis = COLUMNS


class VerticalFlip(_Flip):
    """Turns each image upside down, as a mirror does, with probability `p`."""

    _axis = ROWS


class Resize(Augmentation):
    """Scales each image so that its shorter side is `short_side`, with antialiasing."""

    _resizes = True

    def __init__(self, short_side: int) -> None:
        if isinstance(short_side, tuple | list):
            advice = "Follow it with a CenterCrop for a fixed height and width."
            raise refusal("short_side", "one number", short_side, advice)
        self._side = whole_number("short_side", short_side)

    def __repr__(self) -> str:
        return f"Resize({self._side})"

    def _size_after(self, height: Any, width: Any) -> tuple[Any, Any]:
        shorter = (height + width - abs(height - width)) // 2  # of numbers, or of arrays
        return self._side * height // shorter, self._side * width // shorter

    def _move(self, geometry: Geometry, draws: Draws, purpose: str) -> None:
        geometry.resize(self._size_after(*geometry.size))


class RandomResizedCrop(Augmentation):
    """Scales a random part of each image to `size`: one number, or (H, W).

    The part has a share of the area within `scale`, and a width over height within `ratio`.
    """

    _resizes = True

    def __init__(
        self,
        size: SizeArgument,
        scale: tuple[float, float] = (0.08, 1),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
    ) -> None:
        self._size = _pair("size", size, 1)
        self._scale, self._ratio = range_of("scale", scale), range_of("ratio", ratio)
        if self._scale[0] > 1:
            raise refusal("scale", "shares of the image's area, such as (0.08, 1)", scale)

    def __repr__(self) -> str:
        return f"RandomResizedCrop({self._size}, scale={self._scale}, ratio={self._ratio})"

    def _size_after(self, height: int, width: int) -> tuple[int, int]:
        return self._size

    def _move(self, geometry: Geometry, draws: Draws, purpose: str) -> None:
        size, (narrowest, widest) = geometry.size, self._ratio
        tried = tried_sizes(size, self._scale, self._ratio, draws, purpose)
        fits = ((tried > 0) & (tried <= size[:, None])).all(0)
        first, is_found = tried[:, fits.argmax(0), np.arange(size.shape[1])], fits.any(0)
        # If no attempt fits: the middle, as large as the ratio allows.
        middle = np.clip(np.rint([size[1] / narrowest, size[0] * widest]), 1, size)
        box = np.where(is_found, first, middle).astype(np.int64)
        corners = np.where(is_found, anywhere(size - box, draws, purpose), (size - box) // 2)
        geometry.crop(corners, box)
        geometry.resize(self._size)


class PadToBatch(Augmentation):
    """Pads each image below and to the right, to the batch's largest height and width.

    Both are rounded up to a `multiple`. The images get a mask [N,H,W], which is 0 in the padding.
    Label maps are padded with `ignore`, the class that the loss leaves out: by default 255.
    """

    _pads = True

    def __init__(self, multiple: int = 1, *, ignore: int | None = None) -> None:
        self._multiple, self._ignore = whole_number("multiple", multiple), _ignore(ignore)

    def __repr__(self) -> str:
        return f"PadToBatch({self._multiple})"

    def _size_after(self, height: int, width: int) -> tuple[int, int]:
        return int(height + -height % self._multiple), int(width + -width % self._multiple)

    def _move(self, geometry: Geometry, draws: Draws, purpose: str) -> None:
        geometry.crop((0, 0), self._size_after(*geometry.size.max(1)))


@dataclass(frozen=True)
class Move:
    """An augmentation in its place in a pipeline."""

    augmentation: Augmentation
    purpose: str  # the same for the first flip of every array, so images and their labels agree
    is_for_label_map: bool = False  # which is [N,H,W], and never blended

    @property
    def resizes(self) -> bool:
        return self.augmentation._resizes

    @property
    def pads_to_batch(self) -> bool:
        return isinstance(self.augmentation, PadToBatch)

    @property
    def keeps_size(self) -> bool:
        return type(self.augmentation)._size_after is Augmentation._size_after

    def shape_after(self, shape: Shape, name: str) -> Shape:
        if len(shape) != 4 - self.is_for_label_map:
            raise DataError(
                f"{self.augmentation!r} needs images [N,C,H,W], "
                f"but an example of {name} has shape {list(shape[1:])}."
            )
        return (*shape[:-2], *self.augmentation._size_after(*shape[-2:]))


def geometry_of(moves: Iterable[Move], sizes: NdArray, draws: Draws) -> Geometry:
    geometry = Geometry(sizes)
    for move in moves:
        move.augmentation._move(geometry, draws, move.purpose)
    return geometry


def padding_of(steps: Sequence[Any], maps: NdArray | None = None) -> int:
    """What these steps pad with. The default is refused for `maps` in which it is a class."""
    moves = (step for step in steps if isinstance(step, Move) and step.is_for_label_map)
    given = {move.augmentation._ignore for move in moves if move.augmentation._pads}
    values = sorted({_IGNORED if each is None else each for each in given})
    if len(values) > 1:
        raise UsageError(
            f"One step pads label maps with {values[0]}, and another with {values[1]}. "
            "Give both the same ignore=."
        )
    if None in given and maps is not None and maps.max() > _IGNORED and _IGNORED in maps:
        raise DataError(
            f"Label maps are padded with {_IGNORED}, but these have that class, among others up "
            f"to {maps.max()}. Give the step the class that your loss ignores, as in ignore=-100."
        )
    return values[0] if values else 0


def _ignore(given: Any) -> int | None:
    if given is not None and (not isinstance(given, int | np.integer) or abs(int(given)) >= 2**63):
        raise refusal("ignore", "a class number, such as 255 or -100", given)
    return None if given is None else int(given)


def tried_sizes(
    size: NdArray,
    scale: tuple[float, float],
    ratio: tuple[float, float],
    draws: Draws,
    purpose: str,
) -> NdArray:
    """[2, attempts, N]: parts of images [2, N], by share of the area and by width over height."""
    purposes = (f"{purpose}/{what}/{n}" for what in ("area", "ratio") for n in range(_ATTEMPTS))
    for_area, for_ratio = draws.uniform(*purposes).reshape(2, _ATTEMPTS, -1)
    shares = scale[0] + (scale[1] - scale[0]) * for_area
    ratios = ratio[0] * (ratio[1] / ratio[0]) ** for_ratio
    return np.asarray(np.rint(np.sqrt(size.prod(0) * shares * [1 / ratios, ratios])))


def anywhere(spare: NdArray, draws: Draws, purpose: str) -> NdArray:
    return np.asarray(draws.uniform(f"{purpose}/y", f"{purpose}/x") * (spare + 1), np.int64)


def probability(name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.floating) or not 0 <= value <= 1:
        raise refusal(name, "a probability from 0 to 1", value)
    return float(value)


def range_of(name: str, value: Any) -> tuple[float, float]:
    low, high = pair_of_numbers(value)
    must_be_positive = high if name == "scale" else low  # an area may begin at 0, a ratio may not
    if not (0 <= low <= high and must_be_positive > 0):
        raise refusal(name, "(low, high), with 0 < low <= high", value)
    return low, high


def pair_of_numbers(value: Any) -> tuple[float, float]:
    """Two finite ones, or else NaNs, which lie in no range."""
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    if is_pair and all(isinstance(end, Real) and math.isfinite(end) for end in value):
        return float(value[0]), float(value[1])
    return math.nan, math.nan


def _pair(name: str, value: Any, minimum: int) -> tuple[int, int]:
    pair = value if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2:
        raise refusal(name, "one number or (height, width)", value)
    return whole_number(name, pair[0], minimum), whole_number(name, pair[1], minimum)

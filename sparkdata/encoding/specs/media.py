"""The specs of images, of their label maps and boxes, and of sounds."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from sparkdata.arguments import one_of, refusal, whole_number
from sparkdata.encoding.cells.boxes import BoxClasses, Corners
from sparkdata.encoding.cells.sounds import Sounds
from sparkdata.encoding.columns import Column, StepLimit
from sparkdata.encoding.source_columns import ColumnKey, column_key
from sparkdata.encoding.specs.base import Choice, Pick, Spec, set_fields
from sparkdata.sources.images.formats import ImageFormat


class ImageFiles(Spec):
    """What images and their label maps share."""

    @property
    @abstractmethod
    def _format(self) -> ImageFormat: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(self, size=self._format.size)

    def _pick(self, choice: Choice) -> Pick:
        return choice.images(self._format)


@dataclass(frozen=True)
class Image(ImageFiles):
    """A column of image files' bytes, which load as uint8 [N,C,H,W].

    With `size`, a side or (height, width), they are stored as pixels. Otherwise they stay encoded,
    and the loader sizes them. Then `short_side` shrinks those that are larger, and `quality`
    compresses them again as JPEG. `bits` is how many the levels use, in files of more than 8.
    """

    column: ColumnKey
    _: KW_ONLY
    size: int | tuple[int, int] | None = None
    channels: int = 3
    resize: Literal["stretch", "crop"] = "stretch"
    channel_order: Literal["RGB", "BGR"] = "RGB"
    background: int | None = None
    short_side: int | None = None
    quality: int | None = None
    bits: int | None = None

    @property
    def _format(self) -> ImageFormat:
        height, width = _sides(self.size)
        colours = self.channels, self.resize, self.channel_order, self.background
        return ImageFormat(height, width, *colours, self.short_side, self.quality, self.bits)


@dataclass(frozen=True)
class Mask(ImageFiles):
    """A column of label maps' bytes, which load as int64 [N,H,W], never blended or scaled.

    Crops, resizes and flips that are given without a name move it with its image. With `size` it
    is stored as numbers, and otherwise it stays encoded. For photos that EXIF turns, `drawn_on`
    says whether the maps show them "upright" or as "stored".
    """

    column: ColumnKey
    _: KW_ONLY
    size: int | tuple[int, int] | None = None
    drawn_on: Literal["upright", "stored"] | None = None

    @property
    def _format(self) -> ImageFormat:
        return ImageFormat(*_sides(self.size), is_label_map=True, drawn_on=self.drawn_on)


@dataclass(frozen=True)
class Boxes(Spec):
    """A column with a list of four numbers for each object of the features' image, in pixels.

    They load as a Jagged of x1, y1, x2, y2, and move with the image. `classes` is a column with
    each object's class number, which loads as "<name>_classes". For photos that EXIF turns,
    `drawn_on` says whether the numbers are for the pixels as "stored", or once "upright".
    """

    column: ColumnKey
    _: KW_ONLY
    classes: ColumnKey | None = None
    format: Literal["xyxy", "xywh", "cxcywh"] = "xyxy"
    drawn_on: Literal["stored", "upright"] = "stored"

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(self, classes=None if self.classes is None else column_key(self.classes))
        one_of("format", self.format, ("xyxy", "xywh", "cxcywh"))
        one_of("drawn_on", self.drawn_on, ("stored", "upright"))

    @property
    def _keys(self) -> tuple[Any, ...]:
        return (self.column,) if self.classes is None else (self.column, self.classes)

    def _pick(self, choice: Choice) -> Pick:
        cell = Corners(self.format, self.drawn_on)
        return Pick(Column(choice.name, cell, (4,), StepLimit()), "float32")


@dataclass(frozen=True)
class ClassesOfBoxes(Spec):
    """The array that `Boxes(classes=)` adds."""

    column: ColumnKey

    def _pick(self, choice: Choice) -> Pick:
        return Pick(Column(choice.name, BoxClasses(), (), StepLimit()), "int64")


@dataclass(frozen=True)
class Audio(Spec):
    """A column of WAV, FLAC, Ogg or MP3 files' bytes, which are checked and stay encoded.

    They load at `sample_rate` as a float32 sequence: [N,T], or [N,C,T] with several `channels`.
    One channel is the mean of a file's, and a file of one channel is repeated for several.
    """

    column: ColumnKey
    _: KW_ONLY
    sample_rate: int
    channels: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        set_fields(
            self,
            sample_rate=whole_number("sample_rate, in Hz,", self.sample_rate, 100),
            channels=whole_number("channels", self.channels),
        )

    def _pick(self, choice: Choice) -> Pick:
        return Pick(Column(choice.name, Sounds(self.sample_rate, self.channels)), "object")


def _sides(given: Any) -> tuple[int | None, int | None]:
    if given is None:
        return None, None
    size = given if isinstance(given, list | tuple) else (given, given)
    if len(size) != 2:
        raise refusal("size", "a number or (height, width)", given)
    return whole_number("size", size[0]), whole_number("size", size[1])

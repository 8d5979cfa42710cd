"""A file for each image: which files are images, and their labels."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import pyarrow as pa

from sparkdata.errors import DataError, NotFoundError, UsageError
from sparkdata.messages import Option, phrase, quoted
from sparkdata.sources.files import InputFile
from sparkdata.sources.functions import column_of
from sparkdata.sources.images.formats import ImageFormat
from sparkdata.sources.media import MediaTable
from sparkdata.sources.table import TableInfo
from sparkdata.storage.concurrency import map_requests

# With some that cannot be decoded, so that they are reported rather than passed over.
_EXTENSIONS = "avif bmp exr gif heic heif jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp"
IMAGE_EXTENSIONS = frozenset(_EXTENSIONS.split())
# What describes a set of images, rather than being one of them.
_COMPANIONS = re.compile(r"txt|csv|tsv|jsonl?|xml|xmp|ya?ml|md|rst|pdf|html?|py|sh")
_OTHER_FORMATS = re.compile(r"cr3|dds|dib|j2[ck]|orf|pcx|psd|qoi|raf|rw2|sgi|tga")
_PICTURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}|P[1-6]\s+[#\d]"
    rb"|.{4}(ftyp(hei|avi|mif)|jP  |JXL )|\xff\x0a|.{128}DICM",
    re.DOTALL,
)
_ONE_CLASS = phrase(
    "Put each class in a folder of its own. Or give the reader {classes} to name them all, or a {} "
    "that reads the label from the file's name, or is None for no label.",
    Option("label_generator", python="label_generator"),
)


def only_images(files: Sequence[InputFile]) -> list[InputFile]:
    """Those named like images, and those with no extension that begin like one."""
    others = [file for file in files if file.extension not in IMAGE_EXTENSIONS and file.size]
    others = [file for file in others if not _COMPANIONS.fullmatch(file.extension)]
    if others:  # a camera keeps a.dng or a.mov beside a.jpg
        stems = {_stem(file) for file in files if file.extension in IMAGE_EXTENSIONS}
        others = [file for file in others if not (file.extension and _stem(file) in stems)]
    unnamed = list(compress(others, map_requests(_is_picture, others)))
    if misnamed := [file for file in unnamed if file.extension]:  # a.jpg.bak may be a copy
        raise DataError(
            f"{misnamed[0]} holds a picture, but is not named like an image ({_EXTENSIONS}). "
            'Rename or convert it, or choose the files with a glob such as "*/*.jpg".'
        )
    found = set(unnamed)
    if not (images := [f for f in files if f.extension in IMAGE_EXTENSIONS or f in found]):
        raise NotFoundError(
            f"Expected image files ({_EXTENSIONS}), found only others, such as {files[0]}."
        )
    return images


def _stem(file: InputFile) -> str:
    return file.location.path.rpartition(".")[0]


def _is_picture(file: InputFile) -> bool:
    is_named = _OTHER_FORMATS.fullmatch(file.extension)
    return bool(is_named or _PICTURE.match(file.location.read(0, 132)))


class ImageTable(MediaTable):
    """The columns "image" and, from each file's URI, "label". By default its classes are sorted."""

    file_kind = "an image file"

    def __init__(
        self,
        files: Sequence[InputFile],
        image: ImageFormat,
        label_of: Callable[[str], Any] | None,
        classes: list[Any] | None,
    ) -> None:
        self.files, self._label_of, self.decoded_size = files, label_of, math.prod(image.shape)
        fields = [image.to_field("image")]
        self.finds_classes, self.has_classes = not classes, label_of is not None
        if label_of:
            labels = self._labels(files)
            fields.append(pa.field("label", labels.type))
            if not classes:
                classes = sorted(labels.drop_null().unique().to_pylist())
        own = "label" if label_of else None
        self.info = TableInfo(pa.schema(fields), (), own, classes)

    def check_classes(self) -> None:
        """For an export that takes its classes from these files."""
        if self.finds_classes and len(classes := self.info.classes or []) == 1:
            found = f"found only {quoted(classes[0])}, as in {self.files[0]}. "
            raise UsageError("Expected images of several classes, ", found, _ONE_CLASS)
        examples = {file.folders: file for file in self.files if self.finds_classes}
        for folders, inner in examples.items():
            for outer in filter(None, (examples.get(folders[:at]) for at in range(len(folders)))):
                names = [file.location.parent.name for file in (outer, inner)]
                if names[0] != names[1] and self._labels([outer, inner]).to_pylist() == names:
                    raise UsageError(
                        f"Expected a folder for each class, found {quoted(names[1])} inside "
                        f"{quoted(names[0])}, which holds images too, such as {outer}. ",
                        _ONE_CLASS,
                    )

    def other_columns(self, files: Sequence[InputFile]) -> list[Any]:
        return [self._labels(files)] if self._label_of else []

    def _labels(self, files: Sequence[InputFile]) -> pa.Array:
        assert self._label_of
        return column_of([self._label_of(file.uri) for file in files])

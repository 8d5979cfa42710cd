"""Normalizers in the format of DL4J's NormalizerSerializer."""

import json
import struct
from typing import Any

import numpy as np

from sparkdata.codec.nd4j import decode_array, encode_array
from sparkdata.codec.primitives import ByteCursor, pack_text
from sparkdata.errors import FormatError, UsageError
from sparkdata.model.slots import Role, Slot
from sparkdata.storage.files import PathOrFile, read_whole, write_whole
from sparkdata.storage.location import StorageOptions
from sparkdata.transforms.normalizers import (
    FittedNormalizer,
    ImagePreProcessingScaler,
    Normalizer,
    NormalizerMinMaxScaler,
    NormalizerStandardize,
    Pair,
)

_MAGIC = pack_text("NORMALIZER")
_VERSION = 1
_FITTED_KINDS = ("STANDARDIZE", "MIN_MAX", "MULTI_STANDARDIZE", "MULTI_MIN_MAX")
# DL4J knows arrays by position, and ignores what follows its last one. Names go there.
_NAMES = pack_text("SPARKDATA_NAMES")
# DL4J's own files hold float32, so that is written unless it would move a scaled value further.
_FLOAT32_TOLERANCE = 1e-5


class NormalizerSerializer:
    @staticmethod
    def write(
        normalizer: Normalizer, path: PathOrFile, storage_options: StorageOptions = None
    ) -> None:
        if isinstance(normalizer, FittedNormalizer):
            body = _encode_fitted(normalizer)
        elif isinstance(normalizer, ImagePreProcessingScaler):
            numbers = struct.pack(">3d", *normalizer._range, normalizer._brightest)
            body = pack_text("IMAGE_MIN_MAX") + numbers
        else:
            raise UsageError(
                f"DL4J's format cannot hold a {type(normalizer).__name__}; only a "
                "NormalizerStandardize, NormalizerMinMaxScaler or ImagePreProcessingScaler."
            )
        write_whole(path, [_MAGIC, struct.pack(">i", _VERSION), body], storage_options)

    @staticmethod
    def restore(path: PathOrFile, storage_options: StorageOptions = None) -> Any:
        """The normalizer in a file from sparkdata or DL4J."""
        data, source = read_whole(path, storage_options)
        cursor = ByteCursor(data, source)
        kind = _decode_kind(cursor)
        try:
            if kind in _FITTED_KINDS:
                return _decode_fitted(cursor, kind)
            scaler = ImagePreProcessingScaler(cursor.double("a range"), cursor.double("a range"))
        except UsageError as error:
            raise FormatError(f"{source} is damaged: {error}") from None
        scaler._brightest = cursor.double("the largest pixel value")
        if not 0 < scaler._brightest < np.inf:
            raise cursor.error(f"the largest pixel value cannot be {scaler._brightest}.")
        return scaler


def _encode_fitted(normalizer: FittedNormalizer) -> bytes:
    normalizer._check_ready()
    inputs = normalizer._fitted("features")
    outputs = normalizer._fitted("labels") if normalizer._fit_labels else []
    is_multi = len(inputs) > 1 or len(outputs) > 1
    kind = "MIN_MAX" if isinstance(normalizer, NormalizerMinMaxScaler) else "STANDARDIZE"
    parts = [pack_text(f"MULTI_{kind}" if is_multi else kind), struct.pack(">?", bool(outputs))]
    if is_multi:
        parts.append(struct.pack(">2i", len(inputs), len(outputs) or -1))
    if isinstance(normalizer, NormalizerMinMaxScaler):
        parts.append(struct.pack(">2d", *normalizer._range))
    slots = inputs + outputs
    for slot in slots:
        pair = np.array(normalizer._pairs[slot])
        with np.errstate(over="ignore"):
            rounded = pair.astype(np.float32)
        is_close = np.abs(rounded - pair) <= _FLOAT32_TOLERANCE * normalizer._scaling(slot).spread
        parts += [encode_array(row[None]) for row in (rounded if is_close.all() else pair)]
    if any(slot.name != slot.role for slot in slots):
        parts += [_NAMES, pack_text(json.dumps([slot.name for slot in slots]))]
    return b"".join(parts)


def _decode_kind(cursor: ByteCursor) -> str:
    start = cursor.peek(len(_MAGIC))
    if start != _MAGIC:
        advice = {
            b"\xac\xed": " It is a serialized Java object: save it with NormalizerSerializer.",
            b"PK": " It is a zip: if it is a DL4J model, take normalizer.bin out of it.",
        }.get(start[:2], "")
        raise cursor.error(f"expected a normalizer, found {start!r}.{advice}")
    cursor.take(len(_MAGIC), "a header")
    if (version := cursor.integer(4, "a version")) != _VERSION:
        raise cursor.error(f"expected a normalizer of version {_VERSION}, found {version}.")
    kind, known = cursor.text("the kind of normalizer"), (*_FITTED_KINDS, "IMAGE_MIN_MAX")
    if kind not in known:
        raise cursor.error(f"expected one of {', '.join(known)}, found a {kind[:40]!r} normalizer.")
    return kind


def _decode_fitted(cursor: ByteCursor, kind: str) -> FittedNormalizer:
    fit_labels = bool(cursor.integer(1, "a flag"))
    counts: dict[Role, int] = {"features": 1, "labels": 1}
    is_multi = kind.startswith("MULTI")
    if is_multi:
        counts = {role: cursor.integer(4, "a count of arrays") for role in counts}
    if not fit_labels:
        del counts["labels"]
    normalizer: FittedNormalizer = NormalizerStandardize()
    if kind.endswith("MIN_MAX"):
        normalizer = NormalizerMinMaxScaler(cursor.double("a range"), cursor.double("a range"))
    pairs = {
        Slot(role, str(index) if is_multi else role): _decode_pair(cursor, kind)
        for role, count in counts.items()
        for index in range(count)
    }
    if cursor.peek(len(_NAMES)) == _NAMES:
        cursor.take(len(_NAMES), "a header")
        text = cursor.text("the names of the arrays")
        try:
            named = zip(pairs, json.loads(text), strict=True)
            pairs = {Slot(slot.role, str(name)): pairs[slot] for slot, name in named}
        except (TypeError, ValueError):
            raise cursor.error(f"expected {len(pairs)} names, found {text[:60]!r}.") from None
    normalizer._pairs = pairs
    normalizer.fit_label(fit_labels)._check_ready()
    return normalizer


def _decode_pair(cursor: ByteCursor, kind: str) -> Pair:
    first, second = (decode_array(cursor).astype(np.float64).ravel() for _ in range(2))
    if not 0 < len(first) == len(second):
        raise cursor.error(f"found statistics for {len(first)} and for {len(second)} columns.")
    floor = first if kind.endswith("MIN_MAX") else 0
    if not np.isfinite([first, second]).all() or (second < floor).any():
        raise cursor.error("the statistics are not finite, or give a negative scale. Fit again.")
    return first, second if kind.endswith("MIN_MAX") else np.where(second > 0, second, 1)

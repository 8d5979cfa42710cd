"""A sound file's bytes to samples, through libsndfile and soxr. Neither holds the GIL."""

import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from sparkdata.errors import DataError, naming_extras
from sparkdata.model.arrays import NdArray
from sparkdata.model.schema import SoundFacts
from sparkdata.sources.sounds.damage import FORMATS, wav_chunks

_EXPECTED = "expected a WAV, FLAC, Ogg or MP3 file"
_MAX_SECONDS, _MAX_SAMPLES = 3600, 1 << 28  # the latter are 1 GB


@cache
def require_soundfile() -> Any:
    with naming_extras("Decoding sound"):
        import soundfile
        import soxr  # noqa: F401

    class Unseeking(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Or each read would end with a seek, which makes a compressed file decode again."""
            return False

    return Unseeking


def seconds_of(data: bytes) -> float:
    """As its header states."""
    if plain := _plain_wav(data):
        return len(plain[0]) / plain[1]
    with _opened(data) as file:
        return float(file.frames / file.samplerate)


def check_sound(data: bytes | None, facts: SoundFacts) -> None:
    """Raises DataError unless all of it will load."""
    if not data:
        raise DataError(f"{_EXPECTED}, found {'null' if data is None else 'no bytes'}.")
    with _opened(data) as file:
        if file.format not in FORMATS:
            raise DataError(f"{_EXPECTED}, found {file.format_info}. Convert it to FLAC.")
        samples = _read(file, facts)
        if damage := FORMATS[file.format](data, file.frames, len(samples)):
            raise DataError(damage)
    if not len(samples) or not np.isfinite(samples).all():
        raise DataError(f"expected sound, found {'NaN or infinity' if len(samples) else 'none'}.")


def decode_sound(data: bytes, facts: SoundFacts) -> NdArray:
    """float32 [steps] of one channel, or else [steps, channels]."""
    import soxr

    if plain := _plain_wav(data):
        samples, rate = plain[0] * np.float32(2**-15), plain[1]
    else:
        with _opened(data) as file:
            samples, rate = _read(file, facts), file.samplerate
    if (count := samples.shape[1]) > facts.channels:
        samples = sum(samples.T[1:], samples.T[0])[:, None] / np.float32(count)  # mean() is slower
    if rate != facts.sample_rate:
        samples = soxr.resample(samples, rate, facts.sample_rate)
    shape = (len(samples), facts.channels)
    return samples[:, 0] if facts.channels == 1 else np.broadcast_to(samples, shape)


def _plain_wav(data: bytes) -> tuple[NdArray, int] | None:
    """A view of a checked file's 16-bit samples, and their rate. libsndfile is ten times slower."""
    if data[:4] != b"RIFF" or not (chunks := wav_chunks(data)).keys() >= {b"fmt ", b"data"}:
        return None
    coding, channels, rate, _, step, bits = struct.unpack_from("<HHIIHH", data[chunks[b"fmt "]])
    if (coding, step, bits) != (1, 2 * channels, 16):
        return None
    steps = len(samples := data[chunks[b"data"]]) // step
    return np.frombuffer(samples, "<i2", steps * channels).reshape(steps, channels), rate


def _read(file: Any, facts: SoundFacts) -> NdArray:
    """[steps, channels] as stored, and fewer steps than the header claims if there are fewer."""
    if file.channels != facts.channels and 1 not in (file.channels, facts.channels):
        raise DataError(f"expected 1 or {facts.channels} channels, found {file.channels}.")
    per_second = max(file.samplerate * file.channels, facts.sample_rate * facts.channels)
    most, seconds = min(_MAX_SECONDS, _MAX_SAMPLES // per_second), file.frames / file.samplerate
    if seconds > most:
        raise DataError(
            f"expected at most {most:,} seconds of sound, but its header claims {seconds:,.0f}. "
            "Cut it into clips if that is true, and else encode it again, to a file."
        )
    return np.asarray(file.read(file.frames, "float32", always_2d=True))


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    """By a descriptor: from a BytesIO, libsndfile would take the GIL for each small read."""
    opener, in_memory = require_soundfile(), getattr(os, "memfd_create", None)
    with open(in_memory("sound"), "r+b") if in_memory else tempfile.TemporaryFile() as memory:
        memory.write(data)
        memory.seek(0)
        try:
            # A descriptor of its own, since libsndfile closes one that it fails to open.
            with opener(os.dup(memory.fileno())) as file:
                yield file
        except RuntimeError as error:
            if not hasattr(error, "error_string"):
                raise
            raise DataError(
                f"{_EXPECTED}, found one that is cut short, damaged or of another kind. It begins "
                f"with {bytes(data[:12])!r}."
            ) from None

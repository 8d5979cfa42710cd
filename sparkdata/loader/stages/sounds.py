"""Encoded sounds become sequences of samples: padded and masked, or jagged."""

from functools import partial
from typing import Any

import numpy as np

from sparkdata.errors import DataError
from sparkdata.loader.batch import Batch, total_bytes
from sparkdata.loader.planner import Plan
from sparkdata.loader.runner import Runner
from sparkdata.model.arrays import NdArray, bounds
from sparkdata.model.jagged import Jagged
from sparkdata.model.kinds.ragged import MASK_DTYPE
from sparkdata.model.memory import room_for_padding
from sparkdata.model.slots import Slot
from sparkdata.sources.sounds.decoding import decode_sound, require_soundfile


class SoundDecoder:
    def __init__(self, plan: Plan, runner: Runner, pad_to: int) -> None:
        require_soundfile()
        self._plan, self._runner, self._pad_to = plan, runner, pad_to

    def __call__(self, batch: Batch) -> Batch:
        arrays: dict[Slot, Any] = {}
        for slot, array in batch.arrays.items():
            if slot not in self._plan.sounds:
                arrays[slot] = array
                continue
            clips = list(array)
            self._runner.spread([partial(self._decode, slot, clips, n) for n in range(len(clips))])
            if slot in self._plan.jagged:
                arrays[slot] = Jagged(np.concatenate(clips), bounds(np.array([*map(len, clips)])))
            else:
                arrays[slot], arrays[slot.mask] = self._padded(slot, clips)
        self._runner.expect(total_bytes(arrays.values()))  # only now is their size known
        return batch._replace(arrays=arrays)

    def _decode(self, slot: Slot, clips: list[Any], row: int) -> None:
        try:
            clips[row] = decode_sound(clips[row], self._plan.sounds[slot])
        except DataError as error:
            raise DataError(
                f"Could not decode a sound of {slot}: {error} It passed the checks at export, so "
                "see that this soundfile reads the same formats as the one there."
            ) from None

    def _padded(self, slot: Slot, clips: list[NdArray]) -> tuple[NdArray, NdArray]:
        longest = max(1, *map(len, clips))
        count, steps = len(clips), longest + -longest % self._pad_to
        allocate = partial(self._plan.allocate, slot)
        size = count * steps * 4 * (self._plan.sounds[slot].channels + 1)
        with room_for_padding(slot, count, steps, size):
            values = allocate((count, *clips[0].shape[1:], steps), np.dtype(np.float32))
            mask = allocate((count, steps), MASK_DTYPE)
        for row, flags, clip in zip(values, mask, clips, strict=True):
            row[..., : len(clip)], flags[: len(clip)] = clip.T, 1
            row[..., len(clip) :], flags[len(clip) :] = 0, 0
        return values, mask

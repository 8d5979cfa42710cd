"""`bucket_by=`: rows trade positions, so that each batch gets rows of like length. Pure.

A rank's steps form pools. The rows that a pool has in a window are sorted by length, and dealt to
its steps in a random order that is the same on all ranks, so that none waits for a longer batch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparkdata.loader.order.permutations import Indices, derive_key, spread_at
from sparkdata.loader.order.schedule import Leg, RankShare, shares_of

# These constants are part of the order: a change needs a new state format (see state.py).
# A pool has at least 2**8 steps and 2**13 rows. In a larger one, the same rows would meet again.
_STEP_BITS, _ROW_BITS = 8, 13


class Deal(NamedTuple):
    """The sorting by length of some whole pools of one rank's share."""

    share: RankShare
    rows: range  # of the share; those that drop_last leaves stay where they are
    key: int

    def arrange(self, picks: Indices, lengths: Indices, first_position: int) -> None:
        """Both arrays are in the order of a window's positions, and are changed in place."""
        share, bits = self.share, _pool_bits(self.share)
        start = max(self.rows.start, share.positions.before(first_position))
        end = share.positions.before(first_position + len(picks))
        stop = min(self.rows.stop, share.offset(share.steps), end)
        while start < stop:
            pool = start // share.batch_size >> bits
            taken = np.arange(start, min(stop, (pool + 1 << bits) * share.batch_size))
            steps = taken // share.batch_size
            turns = spread_at(steps, bits, derive_key(self.key, "buckets", pool))
            parts = share.positions.cut(start, start := start + len(taken))
            places = np.concatenate([np.arange(p.start, p.stop) for p in parts]) - first_position
            sources = places[lengths[places].argsort(kind="stable")]
            targets = places[turns.argsort(kind="stable")]
            picks[targets], lengths[targets] = picks[sources], lengths[sources]


def earlier_deals(legs: Sequence[Leg], count: int, key: int) -> list[Deal]:
    """For the pools that earlier legs left half done: only their sorting tells what was seen."""
    deals = []
    for index, (batching, steps) in enumerate(legs):
        for share in shares_of(range(batching.world_size), batching, count, legs[:index]).shares:
            size, seen = share.batch_size << _pool_bits(share), share.offset(steps)
            deals.append(Deal(share, range(seen - seen % size, seen + -seen % size), key))
    return deals


def _pool_bits(share: RankShare) -> int:
    return max(_STEP_BITS, _ROW_BITS + 1 - share.batch_size.bit_length())

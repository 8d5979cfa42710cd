"""Which positions of an epoch's order each rank takes at each step. Pure, and knows no data.

Ranks take contiguous spans of the positions. After a change of world size, the new ranks take
contiguous spans of whatever the old ones left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparkdata.errors import UsageError
from sparkdata.loader.order.permutations import Indices
from sparkdata.messages import Option, phrase
from sparkdata.model.arrays import bounds, joined_ranges
from sparkdata.model.ranges import Ranges


class Batching(NamedTuple):
    world_size: int
    batch_size: int
    drop_last: bool
    equal_steps: bool


class Leg(NamedTuple):
    """The steps of an epoch that ran with one Batching. A resume with another begins a new leg."""

    batching: Batching
    steps: int


@dataclass(frozen=True)
class RankShare:
    """One rank's positions, and how they fall into batches."""

    positions: Ranges
    batch_size: int
    steps: int

    def offset(self, step: int) -> int:
        """How many positions the rank has taken before this step."""
        taken = min(step, self.steps) * self.batch_size
        if step == self.steps - 1 and taken == len(self.positions):
            return taken - self.batch_size // 2  # the last two steps split one batch
        return min(taken, len(self.positions))

    def between(self, start_step: int, stop_step: int) -> list[range]:
        return self.positions.cut(self.offset(start_step), self.offset(stop_step))


@dataclass(frozen=True)
class JointShare:
    """The shares that one process takes: its batch is theirs, end to end."""

    shares: Sequence[RankShare]  # the first has the most steps

    @property
    def batch_size(self) -> int:
        return self.shares[0].batch_size * len(self.shares)

    @property
    def steps(self) -> int:
        return self.shares[0].steps

    def offset(self, step: int) -> int:
        if step < self.shares[-1].steps - 1:
            return step * self.batch_size
        return sum(share.offset(step) for share in self.shares)

    def edges(self, steps: range) -> Sequence[int]:
        """Where each of these steps begins, and where the last ends, counted from the first."""
        if steps.stop < self.shares[-1].steps - 1:
            return range(0, len(steps) * self.batch_size + 1, self.batch_size)
        first = self.offset(steps.start)
        return [self.offset(step) - first for step in range(steps.start, steps.stop + 1)]

    def step_order(self, steps: range) -> Indices:
        """What puts the shares' positions in these steps, share after share, into batches."""
        if steps.stop < self.shares[-1].steps - 1:
            places = np.arange(len(steps) * self.batch_size)
            return places.reshape(len(self.shares), len(steps), -1).swapaxes(0, 1).ravel()
        edges = range(steps.start, steps.stop + 1)
        sizes = np.diff([list(map(share.offset, edges)) for share in self.shares])
        starts = bounds(sizes.ravel())[:-1].reshape(sizes.shape)
        return joined_ranges(starts.T.ravel(), sizes.T.ravel())


def span_of(rank: int, world_size: int, count: int) -> range:
    size, extra = divmod(count, world_size)
    return range(rank * size + min(rank, extra), (rank + 1) * size + min(rank + 1, extra))


def share_of(rank: int, batching: Batching, count: int, earlier: Sequence[Leg] = ()) -> RankShare:
    return shares_of(range(rank, rank + 1), batching, count, earlier).shares[0]


def shares_of(
    ranks: range, batching: Batching, count: int, earlier: Sequence[Leg] = ()
) -> JointShare:
    """These ranks' parts of the `count` positions that the epoch's earlier legs did not take."""
    unseen = unseen_after(earlier, count)
    return JointShare([_split(unseen, rank, batching, bool(earlier)) for rank in ranks])


def unseen_after(legs: Sequence[Leg], count: int) -> Ranges:
    unseen = Ranges([range(count)])
    for leg in legs:
        shares = (_split(unseen, r, leg.batching) for r in range(leg.batching.world_size))
        unseen = Ranges(
            part for s in shares for part in s.positions.cut(s.offset(leg.steps), len(s.positions))
        )
    return unseen


def is_even(count: int, batching: Batching) -> bool:
    """Whether the ranks can take their steps with no batch empty."""
    world_size, batch_size, drop_last, equal_steps = batching
    return drop_last or not equal_steps or (count - count % world_size) * batch_size >= count


def _split(unseen: Ranges, rank: int, batching: Batching, is_rest: bool = False) -> RankShare:
    world_size, batch_size, drop_last, equal_steps = batching
    count = len(unseen)
    span = span_of(rank, world_size, count)
    rows, per_step = (count, world_size * batch_size) if equal_steps else (len(span), batch_size)
    steps = rows // per_step if drop_last else -(-rows // per_step)
    if not is_even(count, batching):
        examples = (
            f"The {count:,} examples left in this epoch" if is_rest else f"{count:,} examples"
        )
        raise UsageError(
            f"{examples} cannot give {world_size} ranks the same number of batches of at most "
            f"{batch_size:,} with none empty or repeated. ",
            phrase("Pass {} to leave some out, ", Option("drop_last", True)),
            phrase("or {} to let some ranks stop a step early.", Option("equal_steps", False)),
        )
    return RankShare(Ranges(unseen.cut(span.start, span.stop)), batch_size, steps)

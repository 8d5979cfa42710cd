"""Where a rank stands in its epochs, and what a pass does to that. Knows no data and no threads."""

from dataclasses import dataclass, replace

from sparkdata.loader.order.permutations import derive_key
from sparkdata.loader.order.schedule import Batching, JointShare, Leg, shares_of
from sparkdata.loader.place.state import Ordering


@dataclass(frozen=True)
class Pass:
    """What a source is to make."""

    epoch: int
    key: int | None  # of the epoch's order; None for the stored order
    first_world_size: int  # that the epoch began with
    share: JointShare
    steps: range
    earlier: tuple[Leg, ...]  # the steps of this epoch at another world size or batch size


@dataclass
class Position:
    """Each pass counts on a Position of its own, so one that has ended cannot move the loader.

    Python does not say when a caller is done with an iterator. So the position always knows what
    it becomes if the pass goes no further, and the loader takes that whenever the pass ends.
    """

    ranks: range  # its own, or the virtual ones that it stands for
    batching: Batching
    num_examples: int
    epoch: int
    earlier: tuple[Leg, ...]  # the steps of this epoch at another world size or batch size
    share: JointShare
    steps: int  # received, of that share
    is_loaded: bool  # the next pass goes on from here, and not from the start of an epoch
    _if_left: "Position | None" = None  # what it becomes if the pass ends now; None: itself

    @classmethod
    def at(
        cls,
        ranks: range,
        batching: Batching,
        count: int,
        epoch: int = 0,
        legs: tuple[Leg, ...] = (),
    ) -> "Position":
        goes_on = bool(legs) and legs[-1].batching == batching
        earlier, steps = (legs[:-1], legs[-1].steps) if goes_on else (legs, 0)
        share = shares_of(ranks, batching, count, earlier)
        return cls(ranks, batching, count, epoch, earlier, share, steps, is_loaded=bool(legs))

    @property
    def legs(self) -> tuple[Leg, ...]:
        return self.earlier + ((Leg(self.batching, self.steps),) if self.steps else ())

    @property
    def steps_left(self) -> int:
        return max(0, self.share.steps - self.steps)

    def request(self, ordering: Ordering, worker: int = 0, workers: int = 1) -> Pass:
        """The steps that are left, or one of torch's workers' turns in them."""
        key = derive_key(ordering.seed, self.epoch) if ordering.shuffle else None
        first = self.earlier[0].batching if self.earlier else self.batching
        steps = range(self.steps + worker, self.share.steps, workers)
        return Pass(self.epoch, key, first.world_size, self.share, steps, self.earlier)

    def start_of(self, epoch: int) -> "Position":
        return self.at(self.ranks, self.batching, self.num_examples, epoch)

    @property
    def is_cut_short(self) -> bool:
        """Between passes: the last one was left, and the next begins a new epoch."""
        return bool(self.steps) and not self.is_loaded

    def next_start(self) -> "Position":
        return self if self.is_loaded else self.start_of(self.epoch + self.is_cut_short)

    def for_pass(self) -> "Position":
        """Until its second batch is asked for, a pass is only a peek, which changes nothing."""
        return replace(self.next_start(), is_loaded=False, _if_left=self)

    def go_on(self) -> None:
        """The caller has asked for a second batch, so the pass is no peek."""
        if self.steps_left:
            self._if_left = None

    def finish(self) -> None:
        self._if_left = self.start_of(self.epoch + 1)

    def after_pass(self) -> "Position":
        return self._if_left or self

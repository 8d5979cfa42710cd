"""The batches of a map-style dataset: any object with __len__ and __getitem__."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import tee
from typing import Any

import numpy as np

from sparkdata.loader.batch import Batch, held_bytes
from sparkdata.loader.mapstyle.collate import default_collate
from sparkdata.loader.mapstyle.nests import flattened
from sparkdata.loader.mapstyle.worker import BatchMaker, BatchTask
from sparkdata.loader.mapstyle.workers import WorkerPool
from sparkdata.loader.options import Options
from sparkdata.loader.order.permutations import derive_key, shuffled_at
from sparkdata.loader.place.position import Pass
from sparkdata.loader.planner import Plan
from sparkdata.loader.runner import Runner
from sparkdata.transforms.draws import global_generators_kept

_IDS_AT_ONCE = 1 << 14
_AHEAD_EACH = 2  # batches for a worker, unless `prefetch` says otherwise


class DatasetSource:
    def __init__(self, dataset: Any, options: Options, plan: Plan) -> None:
        self.num_examples, self.plan, self._options = len(dataset), plan, options
        self._make = BatchMaker(dataset, options.collate_fn or default_collate)
        count, prefetch = options.num_workers, options.prefetch
        # Of `prefetch`, a transform gets all that the workers can spare.
        share = 1 if options.transform else (prefetch or 0) // max(count, 1)
        depth = _AHEAD_EACH if prefetch is None else max(share, 1)
        self._workers = WorkerPool(self._make, count, depth) if count else None
        self.ahead = max(prefetch - count * depth + 1, 1) if prefetch and count else prefetch

    def batches(self, request: Pass, runner: Runner) -> Generator[list[Batch], None, None]:
        tasks, ahead = tee(self._tasks(request))
        made = self._workers.map(ahead, runner) if self._workers else self._make_here(ahead)
        with closing(made):
            for step, task in zip(request.steps, tasks, strict=True):
                arrays, nest = flattened(next(made), self.plan, is_owned=False)
                runner.expect(held_bytes(arrays.values(), True)[0])
                ids = np.array(task.example_ids)
                yield [Batch(arrays, ids, request.epoch, step, (0, len(ids)), nest)]
                del arrays, nest  # or they live on while the next are made

    def close(self) -> None:
        if self._workers:
            self._workers.close()

    def _make_here(self, tasks: Iterator[BatchTask]) -> Generator[Any, None, None]:
        for task in tasks:
            with global_generators_kept():
                batch = self._make(task)
            yield batch

    def _tasks(self, request: Pass) -> Iterator[BatchTask]:
        share, seed = request.share, self._options.ordering.seed
        at_once = max(1, _IDS_AT_ONCE // share.batch_size)
        for first in range(request.steps.start, request.steps.stop, at_once):
            steps = range(first, min(first + at_once, request.steps.stop))
            parts = [part for own in share.shares for part in own.between(first, steps.stop)]
            ids = np.concatenate([np.arange(part.start, part.stop) for part in parts])
            ids = ids[share.step_order(steps)]
            if request.key is not None:
                ids = shuffled_at(ids, self.num_examples, request.key)
            base = share.offset(first)
            for step in steps:
                if step in request.steps:
                    batch = ids[share.offset(step) - base : share.offset(step + 1) - base].tolist()
                    yield BatchTask(batch, derive_key("examples", seed, request.epoch, batch[0]))

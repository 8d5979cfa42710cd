"""The threads of one pass: their number, the order of their results, their memory and their end.

All work is a Task, which begins once the tasks before it have ended. An item of the source gets a
task for each run of stages of one concurrency. Threads are daemons, so a store that hangs cannot
keep a process alive.
"""

import atexit
import inspect
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from itertools import count, groupby
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeAlias

from sparkdata.errors import UsageError
from sparkdata.loader.stats import Meter

CALLER = 0  # as a concurrency: the caller's own thread, while it waits
ALL = 1 << 30  # as many threads as the runner has

_FEWEST_THREADS = _FEWEST_AHEAD = 2
_ALSO_HELD = 2  # items' worth of memory: the caller's, and what a stage works in
_IDLE_SECONDS = 1.0  # after which a thread ends; another is started when it is needed
_GRACE_SECONDS = 1.0  # a thread still busy after this is left to end by itself
_END = object()

Bell: TypeAlias = SimpleQueue[None]  # ringing one takes no lock, so it is safe anywhere


class Stopped(Exception):
    """Unwinds a task of a pass that nobody wants any more."""


class Stage(NamedTuple):
    name: str  # under which the meter counts the caller's wait
    function: Callable[[Any], Any]
    concurrency: int = ALL  # with 1, items take it in order, and on one and the same thread


class Limits(NamedTuple):
    threads: int
    ahead: int | None  # items; None: enough to keep the threads busy, as far as `memory` allows
    memory: int = 0


@dataclass(eq=False)
class Lane:
    """Tasks of one kind. `reserved` of them may run outside the budget of threads."""

    concurrency: int = ALL
    reserved: int = 0
    bell: Bell | None = None  # of the one thread that runs them all, outside the budget
    ready: list[tuple[float, int, "Task"]] = field(default_factory=list)
    running: int = 0
    outside: int = 0


@dataclass(eq=False, slots=True)
class Task:
    function: Callable[[], Any] | None
    lane: Lane
    priority: float  # the lowest goes first
    blockers: int = 0
    dependents: list["Task"] = field(default_factory=list)
    result: Any = None
    error: BaseException | None = None  # its own, or that of a task before it
    is_counted: bool | None = None  # in the budget; None until it begins
    ended: float = 0.0
    bell: Bell | None = None


@dataclass(slots=True)
class _Item:
    last: Task = field(init=False)
    value: Any = None
    passed: list[tuple[str, float]] = field(default_factory=list)  # each stage, and when it ended


class Runner:
    """Starts no thread until an item is asked for or a task is submitted.

    It begins with few threads, since each competes with the caller for the GIL, and takes one more
    whenever the caller has had to wait. Each second with no wait gives one back. While the caller
    waits, it uses all.
    """

    def __init__(self, limits: Limits, meter: Meter) -> None:
        self.threads, self._limits, self._meter = limits.threads, limits, meter
        self.is_stopped, self._deadline, self._process = False, 0.0, os.getpid()
        self._ahead = _FEWEST_AHEAD if limits.ahead is None else limits.ahead
        self._allowed, self._busy, self._largest = min(_FEWEST_THREADS, limits.threads), 0, 0
        self._is_waited_for = self._is_waking = False
        self._changed = time.perf_counter()  # when `_allowed` last did
        self._lock, self._numbers, self._current = threading.Lock(), count(), threading.local()
        self._bell: Bell = SimpleQueue()
        self._callers, self._parts = Lane(CALLER, bell=self._bell), Lane()
        self._lanes = [self._parts]
        self._stages: list[tuple[Callable[[_Item], Any], Lane]] = []
        self._source: Generator[Any, None, None] | None = None
        self._items: deque[_Item] = deque()
        self._latest: list[Task] = []
        self._making: _Item | None = None
        self._given: _Item | None = None
        self._admitted, self.is_exhausted = 0, False
        self._failure: RuntimeError | None = None  # to start any thread at all
        self._workers: list[threading.Thread] = []
        self._idle: list[Bell] = []
        self._waiting = {self._bell}

    def feed(
        self, name: str, source: Generator[Any, None, None], in_caller: bool, stages: list[Stage]
    ) -> None:
        self._source = source
        self._stages = [(partial(self._make, name), self._lane_for(CALLER if in_caller else 1))]
        for concurrency, alike in groupby(stages, lambda stage: stage.concurrency):
            self._stages.append((partial(_advance, list(alike)), self._lane_for(concurrency)))
        # Later the interpreter kills daemon threads, which a driver's native code may not survive.
        atexit.register(self.close)

    def __iter__(self) -> Iterator[Any]:
        """Raises a stage's error in its turn. Ends with the source, or once closed.

        Close the runner afterwards too, since a Ctrl-C may interrupt the closing in here.
        """
        with closing(self):
            yield from self._results()

    def values(self) -> list[Any]:
        """Of the caller's item and of those ahead, as their last stage left them."""
        values = (item.value for item in (self._given, *self._items) if item)
        return [value for value in values if value is not None and value is not _END]

    def expect(self, size: int) -> None:
        """An item takes so many bytes, which bounds how many are made ahead."""
        if self._limits.ahead is None and size > self._largest:
            with self._lock:
                self._largest, fitting = size, self._limits.memory // size - _ALSO_HELD
                self._ahead = max(min(fitting, self.threads + 1), _FEWEST_AHEAD)
                self._admit(self._ahead)

    def lane(self, concurrency: int, reserved: int = 0) -> Lane:
        self._lanes = [*self._lanes, lane := Lane(concurrency, reserved)]
        return lane

    def submit(
        self, lane: Lane, function: Callable[[], Any], priority: float, after: Iterable[Task] = ()
    ) -> Task:
        """Items have priorities below 0. If `function` returns a Task, this one ends with that."""
        with self._lock:
            task = self._add(Task(function, lane, priority), after)
            self._wake()
        return task

    def earlier_items(self) -> list[Task]:
        """For the source: the last tasks of the items that it has given."""
        items = list(self._items)
        stop = next((n for n, item in enumerate(items) if item is self._making), 0)
        return [item.last for item in items[:stop]]

    def wait(self, task: Task) -> Any:
        """Its result. Meanwhile another thread may take this one's place in the budget."""
        if not task.ended:
            own: Task | None = getattr(self._current, "task", None)
            bell = task.bell = SimpleQueue()
            self._waiting.add(bell)
            self._lend(bool(own and own.is_counted))
            while not task.ended:
                self.check()
                bell.get()
            self._lend(-bool(own and own.is_counted))
            self._waiting.discard(bell)
        if task.error:
            raise task.error
        return task.result

    def spread(self, parts: Sequence[Callable[[], None]]) -> None:
        """For a stage: runs these here, and on whatever threads are free."""
        left = list(parts)
        turns = iter(left)  # shared by the threads; it ends once the list is cleared

        def drain() -> None:
            for part in turns:
                self.check()
                part()

        priority, others = self._current.task.priority, min(len(parts), self.threads) - 1
        helpers = [self.submit(self._parts, drain, priority) for _ in range(others)]
        try:
            drain()
        finally:
            left.clear()
        for helper in helpers:
            if helper.is_counted is not None:
                self.wait(helper)

    def check(self) -> None:
        if self.is_stopped or self._failure:
            raise Stopped

    def close(self) -> None:
        """Takes no lock: the garbage collector can call it from any thread, at any point."""
        self.is_stopped = True
        if self._process == os.getpid():
            for bell in [*self._idle, *self._waiting]:
                bell.put(None)
            self._deadline = self._deadline or time.monotonic() + _GRACE_SECONDS
            while (thread := self._any_other_thread()) and time.monotonic() < self._deadline:
                thread.join(self._deadline - time.monotonic())
            self._close_source()
        # Tasks that never ran refer back to these, and would hold the windows until a collection.
        for lane in (*self._lanes, *(lane for _, lane in self._stages)):
            lane.ready = []
        for item in list(self._items):
            item.last.function = None
        self._items, self._latest, self._stages = deque(), [], []
        self._making = self._given = None
        atexit.unregister(self.close)

    def _results(self) -> Iterator[Any]:
        with self._lock:
            for _, lane in self._stages:
                if lane.concurrency == 1:
                    self._start(partial(self._work_alone, lane))
        while True:
            with self._lock:
                self._admit(max(self._ahead, 1))
                items = self._items
            if self.is_stopped:
                return
            item = items[0]
            with suppress(Stopped):
                self._serve(item)
            if not self.is_stopped and (error := self._failure or item.last.error):
                raise error
            if self.is_stopped or item.value is _END:
                self.is_exhausted = item.value is _END
                return
            with self._lock:
                self._given = items.popleft()
                self._admit(self._ahead)
            yield item.value

    def _lane_for(self, concurrency: int) -> Lane:
        if concurrency != 1:
            return self._callers if concurrency == CALLER else self.lane(concurrency)
        self._waiting.add(bell := Bell())
        return Lane(1, bell=bell)

    def _make(self, name: str, item: _Item) -> Any:
        assert self._source
        self._making = item
        try:
            item.value = next(self._source, _END)
            item.passed.append((name, time.perf_counter()))
        finally:
            if self.is_stopped:  # while this thread was inside
                self._close_source()
        return _END if item.value is _END else None

    def _close_source(self) -> None:
        if self._source and inspect.getgeneratorstate(self._source) != inspect.GEN_RUNNING:
            with suppress(ValueError):  # another thread has just entered it
                self._source.close()

    def _any_other_thread(self) -> threading.Thread | None:
        own = threading.current_thread()
        return next((each for each in self._workers if each.is_alive() and each is not own), None)

    def _serve(self, item: _Item) -> None:
        """The caller waits for an item, and runs the tasks that are its own."""
        last, began = item.last, time.perf_counter()
        if last.ended:
            if began > self._changed + _IDLE_SECONDS:
                self._allowed, self._changed = max(self._allowed - 1, 1), began
            return
        if self._process != os.getpid():
            raise UsageError("This pass began before the process was forked. Begin another.")
        last.bell = self._bell
        with self._lock:
            self._is_waited_for = True
            self._wake()
        while not last.ended:
            self._run_own(self._callers, Exception)  # Ctrl-C does not wait for its turn
        self._is_waited_for, self._changed = False, time.perf_counter()
        self._allowed = min(self._allowed + 1, self.threads)
        for name, ended in item.passed:
            self._meter.waited[name] += max(ended - began, 0)
            began = max(began, ended)

    def _work_alone(self, lane: Lane) -> None:
        """A user's function or generator may hold what belongs to its thread, as SQLite's do."""
        with suppress(Stopped):
            while self._run_own(lane, BaseException) is not _END:
                pass
            with self._lock:  # only the items past the end are left, which any thread can take
                lane.bell, self._lanes = None, [*self._lanes, lane]
                self._wake()

    def _run_own(self, lane: Lane, caught: type[BaseException]) -> Any:
        """The next task of a lane that this thread has to itself, or else waits for its bell."""
        assert lane.bell
        self.check()
        with self._lock:
            task = heappop(ready)[-1] if (ready := lane.ready) else None
        if task is None:
            return lane.bell.get()
        self._run(task, caught)
        with self._lock:
            self._end(task)
            self._wake()
        return task.result

    def _work(self) -> None:
        bell: Bell = SimpleQueue()
        task = None
        while not self.is_stopped:
            with self._lock:
                if task:
                    self._end(task)
                else:
                    self._is_waking = False
                if task := self._begin():
                    self._wake()
                else:
                    self._idle.append(bell)
            if task:
                self._run(task, BaseException)
            elif self.is_stopped or not self._sleep(bell):
                return

    def _sleep(self, bell: Bell) -> bool:
        """Whether there is work again."""
        try:
            bell.get(timeout=_IDLE_SECONDS)
        except Empty:
            with self._lock:
                if bell in self._idle:
                    self._idle.remove(bell)
                    return False
            bell.get()
        return True

    def _run(self, task: Task, caught: type[BaseException]) -> None:
        function, task.function, self._current.task = task.function, None, task
        try:
            if function and not task.error:
                task.result = function()
        except caught as error:
            task.error = error
        finally:
            self._current.task = None

    def _lend(self, threads: int) -> None:
        if threads:
            with self._lock:
                self._busy -= threads
                self._wake()

    # The rest is called with the lock held.

    def _admit(self, most: int) -> None:
        while len(self._items) < most:
            item, priority, tasks = _Item(), self._admitted - ALL**2, list[Task]()
            for number, (function, lane) in enumerate(self._stages):
                is_ordered = lane.concurrency <= 1
                after = tasks[-1:] + self._latest[number : number + is_ordered]
                tasks.append(self._add(Task(partial(function, item), lane, priority), after))
            if self.is_stopped:  # meanwhile, by another thread
                return
            item.last, self._latest, self._admitted = tasks[-1], tasks, self._admitted + 1
            self._items.append(item)
        self._wake()

    def _add(self, task: Task, after: Iterable[Task]) -> Task:
        for earlier in after:
            if earlier.ended:
                task.error = task.error or earlier.error
            else:
                earlier.dependents.append(task)
                task.blockers += 1
        if not task.blockers:
            self._queue(task)
        return task

    def _queue(self, task: Task) -> None:
        heappush(task.lane.ready, (task.priority, next(self._numbers), task))
        if (bell := task.lane.bell) and bell.empty():
            bell.put(None)

    def _next_lane(self) -> Lane | None:
        has_room = self._busy < (self.threads if self._is_waited_for else self._allowed)
        best = None
        for lane in self._lanes:
            if (
                lane.ready
                and (lane.outside < lane.reserved or (has_room and lane.running < lane.concurrency))
                and (best is None or lane.ready[0] < best.ready[0])
            ):
                best = lane
        return best

    def _begin(self) -> Task | None:
        if not (lane := self._next_lane()):
            return None
        task = heappop(lane.ready)[-1]
        task.is_counted = lane.outside >= lane.reserved
        self._count(task, 1)
        return task

    def _end(self, task: Task) -> None:
        if task.is_counted is not None:
            self._count(task, -1)
        if isinstance(inner := task.result, Task):
            task.function, task.result = lambda: inner.result, None
            self._add(task, [inner])
            return
        task.ended = time.perf_counter()
        for dependent in task.dependents:
            dependent.error = dependent.error or task.error
            dependent.blockers -= 1
            if not dependent.blockers:
                self._queue(dependent)
        task.dependents.clear()
        if task.bell:
            task.bell.put(None)

    def _count(self, task: Task, change: int) -> None:
        task.lane.running += change
        if task.is_counted:
            self._busy += change
        else:
            task.lane.outside += change

    def _wake(self) -> None:
        """One thread at a time, which wakes the next if there is more to do."""
        if self._is_waking or self.is_stopped or not self._next_lane():
            return
        if self._idle:
            self._idle.pop().put(None)
        else:
            try:
                self._start(self._work)
            except RuntimeError as error:  # the system allows no more threads
                if not any(lane.running for lane in self._lanes):
                    self._failure = error
                    for bell in list(self._waiting):
                        bell.put(None)
                return
        self._is_waking = True

    def _start(self, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, name="sparkdata-loader", daemon=True)
        self._workers = [*filter(threading.Thread.is_alive, self._workers), thread]
        thread.start()


def _advance(stages: list[Stage], item: _Item) -> Any:
    if item.value is _END:
        return _END
    for name, function, _ in stages:
        item.value = function(item.value)
        item.passed.append((name, time.perf_counter()))
    return None

"""Persistent worker processes. They are started afresh, never forked, and import no __main__."""

import json
import mmap
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any

from sparkdata.errors import UsageError, WorkerError
from sparkdata.loader.mapstyle.sharing import Parcel, from_parcel, nameless_file, to_parcel
from sparkdata.loader.mapstyle.worker import Failure
from sparkdata.loader.runner import Runner
from sparkdata.messages import Option, phrase

_SLOT_BYTES = 128 << 20  # of address space: only the pages that a batch touches take memory
_POLL_SECONDS = 0.05
_EVERYWHERE = range(1 << 62)
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from sparkdata.loader.mapstyle.worker import main; main(*map(int, sys.argv[2:]))"
)
_DEBUG = phrase("To debug the dataset in this process, pass {}.", Option("num_workers", 0))
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class WorkerPool:
    """Starts on first use. Each worker owns `depth` slots of one ring."""

    def __init__(
        self, maker: Callable[[Any], Any], count: int, depth: int, advice: Any = _DEBUG
    ) -> None:
        """`advice` ends the message about a worker that has died."""
        try:
            to_parcel(maker, _EVERYWHERE, lambda offset, data: None)
        except Exception as error:
            raise UsageError(
                Option("num_workers", count),
                " sends the dataset and collate_fn to other processes, but "
                f"they cannot be pickled: {error}. Open files and connections inside __getitem__, ",
                phrase("or pass {}.", Option("num_workers", 0)),
            ) from None
        self._new_crew = partial(_Crew, maker, count, depth, advice)
        self._crew: _Crew | None = None
        self._one_pass = threading.Lock()

    def map(self, tasks: Iterator[Any], runner: Runner) -> Generator[Any, None, None]:
        """What `maker` returns for each task, in their order."""
        with self._one_pass:
            if self._crew is None or self._crew.parent != os.getpid():
                self._crew = self._new_crew()
            try:
                yield from self._crew.map(tasks, runner)
            except (WorkerError, KeyboardInterrupt):  # a message may be half sent
                self.close()
                raise

    def close(self) -> None:
        crew, self._crew = self._crew, None
        if crew:
            crew.end()


class _Worker:
    def __init__(self, ring_fd: int, maker_fd: int, advice: Any) -> None:
        self.unanswered, self._advice = 0, advice
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(True)  # whatever socket.setdefaulttimeout says
            theirs.setblocking(True)
            descriptors = (theirs.fileno(), ring_fd, maker_fd)
            paths = json.dumps([os.fspath(path) for path in sys.path])
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, paths, *map(str, (os.getpid(), *descriptors))],
                stdin=subprocess.DEVNULL,
                env=_ONE_THREAD | dict(os.environ),
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C is for the parent alone
            )
            self.connection = Connection(ours.detach())  # multiprocessing documents only the class

    def send(self, message: Any) -> None:
        """Connection.send's buffer would outlive a failure, and Python 3.14 complains of that."""
        try:
            self.connection.send_bytes(pickle.dumps(message))
        except OSError:
            raise self.death() from None

    def death(self) -> WorkerError:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        code = self.process.returncode
        how = f"exited with status {code}"
        if code and code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        hint = " The machine may have run out of memory." if code == -signal.SIGKILL else ""
        return WorkerError(
            f"The loader's worker process {self.process.pid} {how}.{hint} ", self._advice
        )


class _Crew:
    def __init__(self, maker: Callable[[Any], Any], count: int, depth: int, advice: Any) -> None:
        self.parent, self._slots = os.getpid(), count * depth
        self._workers: list[_Worker] = []
        self.end = weakref.finalize(self, _end, self._workers, self.parent)
        with ExitStack() as stack:
            ring_fd, maker_fd = nameless_file(), nameless_file()
            stack.callback(os.close, ring_fd)
            file = stack.enter_context(open(maker_fd, "wb"))
            os.ftruncate(ring_fd, self._slots * _SLOT_BYTES)
            self._ring = mmap.mmap(ring_fd, 0)
            file.truncate(1)  # an empty file cannot be mapped
            parcel = to_parcel(
                maker, _EVERYWHERE, lambda at, data: (file.seek(at), file.write(data))
            )
            file.flush()
            self._workers.extend(_Worker(ring_fd, maker_fd, advice) for _ in range(count))
        for worker in self._workers:
            worker.send(parcel)

    def map(self, tasks: Iterator[Any], runner: Runner) -> Generator[Any, None, None]:
        for worker in self._workers:
            while worker.unanswered:  # tasks of a pass that ended early
                self._next_reply(worker, runner)
        numbered, waiting = enumerate(tasks), deque[_Worker]()
        while True:
            for number, task in islice(numbered, self._slots - len(waiting)):
                worker = self._workers[number % len(self._workers)]
                start = number % self._slots * _SLOT_BYTES
                worker.send((task, range(start, start + _SLOT_BYTES)))
                worker.unanswered += 1
                waiting.append(worker)
            if not waiting:
                return
            reply = self._next_reply(waiting.popleft(), runner)
            if isinstance(reply, Failure):
                raise _revive(reply)
            yield from_parcel(reply, self._ring, copy=True)
            del reply  # a large batch is in its pickle

    def _next_reply(self, worker: _Worker, runner: Runner) -> Parcel | Failure:
        try:
            while not worker.connection.poll(_POLL_SECONDS):
                runner.check()
                if dead := [each for each in self._workers if each.process.poll() is not None]:
                    worker = dead[0]
                    raise EOFError
            reply: Parcel | Failure = worker.connection.recv()
        except (EOFError, OSError):
            raise worker.death() from None
        worker.unanswered -= 1
        return reply


def _end(workers: list[_Worker], parent: int) -> None:
    if os.getpid() != parent:
        return
    for worker in workers:
        worker.process.kill()
    for worker in workers:
        worker.process.wait()
        worker.connection.close()


def _revive(failure: Failure) -> Exception:
    """The dataset's own exception where possible, so that it is caught as without workers."""
    try:
        error: Exception = pickle.loads(failure.pickled or b"")
    except Exception:
        return WorkerError(f"The dataset failed in a worker process:\n{failure.traceback}")
    error.add_note(f"In a worker process:\n{failure.traceback}")
    return error

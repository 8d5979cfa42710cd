import gc
import os
import signal
import subprocess
import threading
import time
from itertools import islice

import numpy as np
import psutil
import pytest

import sparkdata as sd
from sparkdata.loader.mapstyle import workers
from tests.support.loading import eventually, output_of, start_python


def dataset_of(length, getitem):
    """A local class, so that it travels by value, as one from a notebook does."""

    class Dataset:
        def __len__(self):
            return length

        def __getitem__(self, index):
            return getitem(index)

    return Dataset()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_results_are_the_same_for_any_worker_count_and_after_a_break():
    table = np.arange(600.0).reshape(100, 6)
    dataset = dataset_of(100, lambda i: (table[i], {"name": str(i)}, np.float32(i)))

    def epochs(**options):
        with sd.DataLoader(dataset, 7, shuffle=True, **options) as loader:
            batches = [*islice(loader, 2), *islice(loader, 1), *loader, *loader]
        assert all(x.flags.writeable for x, _, _ in batches)
        return [(x.tolist(), named, y.tolist()) for x, named, y in batches]

    assert epochs() == epochs(num_workers=3) == epochs(num_workers=1, prefetch=0)


def test_workers_persist_and_end_with_the_loader():
    loader = sd.DataLoader(dataset_of(8, lambda _: os.getpid()), 2, num_workers=2)
    pids = set(np.concatenate(list(loader)).tolist())
    assert len(pids - {os.getpid()}) == 2
    assert set(np.concatenate(list(loader))) == pids
    gc.disable()
    try:
        del loader
        assert all(map(is_gone, pids))
    finally:
        gc.enable()


def test_arrays_use_the_ring_unless_they_are_too_large(monkeypatch):
    pickled, from_parcel = [], workers.from_parcel

    def watch(parcel, *arguments, **options):
        pickled.append(len(parcel.pickled))
        return from_parcel(parcel, *arguments, **options)

    monkeypatch.setattr(workers, "from_parcel", watch)
    monkeypatch.setattr(workers, "_SLOT_BYTES", 1 << 16)
    sizes = [50_000, 900_000, 0]
    dataset = dataset_of(3, lambda i: np.full(sizes[i], i + 1, np.uint8))
    with sd.DataLoader(dataset, 1, num_workers=1) as loader:
        batches = list(loader)
    assert [int(batch.sum()) for batch in batches] == [50_000, 1_800_000, 0]
    assert all(batch.flags.writeable for batch in batches)
    assert pickled[0] < 1000 < 900_000 < pickled[1]


def test_a_memory_mapped_array_is_opened_again_and_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(10))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    dataset = dataset_of(10, lambda i: (rows[i], str(rows.filename)))
    with sd.DataLoader(dataset, num_workers=1) as loader:
        ((values, names),) = loader
    assert (values.tolist(), names[0]) == (list(range(10)), str(tmp_path / "rows.npy"))


@pytest.mark.parametrize("num_workers", [0, 2])
def test_an_error_reaches_the_caller_in_its_turn(num_workers):
    dataset = dataset_of(10, lambda i: 1 / (i - 5))
    with sd.DataLoader(dataset, 2, num_workers=num_workers) as loader:
        for _ in range(2):
            with pytest.raises(ZeroDivisionError, match="example 5 of the dataset"):
                list(loader)
            assert loader.step == 2


def test_an_error_that_cannot_be_pickled_still_arrives():
    def fail(_):
        raise ValueError("bad label", threading.Lock())

    with pytest.raises(sd.WorkerError, match="bad label"):
        list(sd.DataLoader(dataset_of(1, fail), num_workers=1))


def test_a_dataset_that_cannot_be_pickled_fails_at_construction():
    with pytest.raises(sd.UsageError, match="num_workers=0"):
        sd.DataLoader([threading.Lock()], num_workers=1)


def test_a_killed_worker_is_an_error_even_while_another_is_stuck(tmp_path):
    def example(index):
        if index > 1 and not (tmp_path / "mended").exists():
            time.sleep(1000)
        return os.getpid()

    with sd.DataLoader(dataset_of(4, example), 1, num_workers=2) as loader:
        batches = iter(loader)
        stuck, victim = int(next(batches)[0]), int(next(batches)[0])
        os.kill(victim, signal.SIGKILL)
        with pytest.raises(sd.WorkerError, match=f"{victim} was killed by signal 9"):
            next(batches)
        assert is_gone(stuck)
        (tmp_path / "mended").touch()
        assert len(list(loader)) == 4


def test_a_worker_that_died_between_passes_is_an_error_and_nothing_else_is_printed():
    script = """
import os, signal, sparkdata as sd
loader = sd.DataLoader([0], collate_fn=lambda _: os.getpid(), num_workers=1)
(worker,) = loader
os.kill(worker, signal.SIGKILL)
os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
try:
    list(loader)
except sd.WorkerError as error:
    print(error)
"""
    (said,) = output_of(start_python(script, stderr=subprocess.STDOUT)).splitlines()
    assert "was killed by signal 9" in said


NO_MAIN_GUARD = """
import os, sys, time, sparkdata as sd

class Dataset:
    def __len__(self):
        return 100
    def __getitem__(self, index):
        if index > 1:
            time.sleep(1000)
        return os.getpid()

batches = iter(sd.DataLoader(Dataset(), 1, num_workers=2))
print(next(batches)[0], next(batches)[0], flush=True)
try:
    sys.argv[1] == "exit" or next(batches)
except KeyboardInterrupt:
    pass
"""


@pytest.mark.parametrize("ending", ["exit", "SIGINT", "SIGKILL"])
def test_nothing_outlives_the_parent(ending):
    shared_before = set(os.listdir("/dev/shm"))
    options = {"stderr": subprocess.PIPE, "start_new_session": True}
    with start_python(NO_MAIN_GUARD, ending, **options) as parent:
        try:
            pids = [int(pid) for pid in parent.stdout.readline().split()]
            assert len(pids) == 2
            if ending != "exit":
                mapped = psutil.Process(pids[0]).memory_maps()
                assert not {os.path.basename(each.path) for each in mapped} & (
                    set(os.listdir("/dev/shm")) - shared_before
                )
                time.sleep(0.2)
                os.killpg(parent.pid, getattr(signal, ending))
            assert parent.communicate(timeout=60)[1] == ""
        finally:
            parent.kill()
    assert eventually(lambda: all(map(is_gone, pids)))


def test_classes_from_the_main_module_come_back_as_themselves():
    script = """
import collections, sparkdata as sd
Row = collections.namedtuple("Row", "x y")
for batch in sd.DataLoader([Row(1, 2)], num_workers=1):
    print(type(batch) is Row, batch.y)
"""
    assert output_of(start_python(script)) == "True [2]\n"

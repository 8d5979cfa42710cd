"""A batch that the user holds, or has queued work on, never changes; and nothing blocks."""

import gc
import time
import weakref
from functools import partial
from itertools import islice

import numpy as np
import pyopencl as cl
import pytest

import sparkdata as sd
from sparkdata.devices.opencl import buffers, programs
from sparkdata.devices.opencl import device as opencl
from tests.support.devices import assert_same_batches
from tests.support.exports import numbered, write_export
from tests.support.opencl import closed_gate, needs_kernels, on_every_device, own_queue

pytestmark = [
    on_every_device,
    # NVIDIA's compiler remarks on every kernel, and so on those of these tests.
    pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning"),
]

ROWS, WIDTH, BATCH = 240, 1024, 8
EXPECTED = numbered(0, ROWS, WIDTH).features

SLOW_COPY = """
kernel void slow_copy(global const float *batch, global float *all, int start, int rounds) {
    float delay = 0;
    for (int i = 0; i < rounds; i++) delay = delay * 0.5f + 1;
    all[start + get_global_id(0)] = batch[get_global_id(0) + (delay > 3)];
}
"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return write_export(tmp_path_factory.mktemp("memory") / "x", [numbered(0, ROWS, WIDTH)])


@pytest.fixture(params=["1GB", "300KB"], ids=["device gathers", "host gathers"])
def load(request, export):
    return partial(sd.DataLoader, export, device_memory=request.param)


@pytest.fixture
def allocations(monkeypatch):
    """The flags of every buffer that sparkdata makes."""
    made, allocate = [], buffers.allocate

    def counted(queue, size, flags=cl.mem_flags.READ_WRITE, **options):
        made.append(flags)
        return allocate(queue, size, flags, **options)

    for module in (buffers, opencl):
        monkeypatch.setattr(module, "allocate", counted)
    return made


def read(queue, buffer, shape):
    queue.finish()
    found = np.empty(shape, np.float32)
    cl.enqueue_copy(queue, found, buffer)
    return found


@pytest.mark.parametrize("pin_memory", [True, False])
def test_kept_batches_outlive_later_epochs_and_the_loader(load, device, pin_memory, allocations):
    loader = load(BATCH, device=device, pin_memory=pin_memory)
    kept = list(loader)
    for batch in loader:
        batch.features.set(np.full(batch.features.shape, -1, np.float32))
    loader.close()
    del loader
    gc.collect()
    np.testing.assert_array_equal(np.concatenate([b.features.get() for b in kept]), EXPECTED)
    assert any(flags & cl.mem_flags.ALLOC_HOST_PTR for flags in allocations) == pin_memory


@pytest.mark.parametrize(
    "keep",
    [
        lambda x: x[:2].reshape(-1).view(np.int32),
        lambda x: x.with_queue(None),
        lambda x: x.data,
        lambda x: x.data.get_sub_region(0, 64),
        lambda x: x.data[:64],
        lambda x: cl.Buffer.from_int_ptr(x.data.int_ptr),
    ],
    ids=["view", "other queue", "buffer", "sub-buffer", "slice of it", "retained handle"],
)
def test_any_reference_keeps_the_memory(export, device, keep, monkeypatch, request):
    if "retained" not in request.node.name:  # as NVIDIA's driver counts, or fails to
        monkeypatch.setattr(cl.Buffer, "reference_count", 1)
    loader = sd.DataLoader(export, BATCH, device=device, device_memory=0)  # one batch at a time
    kept = []
    for x, _ in loader:
        kept.append(keep(x))
        loader.queue.finish()
    firsts = [read(loader.queue, getattr(item, "base_data", item), 1)[0] for item in kept]
    assert firsts == list(range(0, ROWS, BATCH))


@pytest.mark.parametrize("out_of_order", [False, True])
@pytest.mark.parametrize("preprocessor", [None, sd.NormalizerStandardize(0, 1)])
@needs_kernels
def test_a_slow_kernel_reads_its_own_batch(load, device, out_of_order, preprocessor):
    queue = own_queue(device, out_of_order)
    kernel = cl.Kernel(cl.Program(queue.context, SLOW_COPY).build(), "slow_copy")
    collected = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, EXPECTED.nbytes)
    loader = load(BATCH, device=queue, preprocessor=preprocessor)
    assert loader.queue is queue
    for step, (x, _) in enumerate(loader):
        kernel(queue, (x.size,), None, x.data, collected, np.int32(step * x.size), np.int32(300))
    np.testing.assert_array_equal(read(queue, collected, EXPECTED.shape), EXPECTED)


@pytest.mark.parametrize("out_of_order", [False, True])
@pytest.mark.parametrize("is_over_budget", [False, True])
def test_the_pool_grows_while_the_users_queue_stands_still(
    export, device, out_of_order, is_over_budget, monkeypatch
):
    if is_over_budget:
        monkeypatch.setattr(buffers, "_PATIENCE_SECONDS", 0.002)
    queue = own_queue(device, out_of_order)
    collected = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, EXPECTED.nbytes)
    loader = sd.DataLoader(
        export, BATCH, device=queue, device_memory=0 if is_over_budget else "1GB"
    )
    with closed_gate(queue.context) as gate, loader:
        for step, (x, _) in enumerate(loader):
            place = {"dst_offset": step * x.nbytes, "byte_count": x.nbytes}
            cl.enqueue_copy(queue, collected, x.data, wait_for=[gate], **place)
    np.testing.assert_array_equal(read(queue, collected, EXPECTED.shape), EXPECTED)


@pytest.mark.parametrize("pin_memory", [True, False])
@pytest.mark.parametrize("out_of_order", [False, True])
def test_uploads_do_not_block_and_the_users_work_waits_for_them(
    export, device, pin_memory, out_of_order, monkeypatch
):
    queue, copy, queues = own_queue(device, out_of_order), cl.enqueue_copy, set()
    options = {"pin_memory": pin_memory, "prefetch": 0, "device_memory": 0}
    loader = sd.DataLoader(export, BATCH, device=queue, **options)
    collected = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, EXPECTED.nbytes)
    with closed_gate(queue.context) as gate:

        def gated_copy(queue, *arguments, **options):
            queues.add(queue)
            return copy(queue, *arguments, wait_for=[gate], **options)

        monkeypatch.setattr(cl, "enqueue_copy", gated_copy)
        for step, (x, _) in zip(range(2), loader, strict=False):
            work = copy(queue, collected, x.data, dst_offset=step * x.nbytes, byte_count=x.nbytes)
        queue.flush()
        del x, _
        loader.close()
        assert work.command_execution_status != cl.command_execution_status.COMPLETE
    monkeypatch.undo()
    assert len(queues) == 1
    assert queue not in queues
    np.testing.assert_array_equal(read(queue, collected, (2 * BATCH, WIDTH)), EXPECTED[: 2 * BATCH])


@pytest.mark.parametrize("preprocessor", [None, sd.NormalizerStandardize(0, 1)])
@needs_kernels
def test_memory_is_not_filled_again_before_its_copy_or_its_gather_is_done(
    export, load, device, preprocessor, monkeypatch
):
    queue, copy = own_queue(device), cl.enqueue_copy
    kernel = cl.Kernel(cl.Program(queue.context, SLOW_COPY).build(), "slow_copy")
    spare = [cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 8) for _ in range(2)]

    order = {"shuffle": True, "shuffle_window": "200KB"}

    def late_copy(queue, *arguments, **options):
        kernel(queue, (1,), None, *spare, np.int32(0), np.int32(500_000))
        return copy(queue, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(cl, "enqueue_copy", late_copy)
        loader = load(BATCH, device=queue, preprocessor=preprocessor, **order)
        kept = [*loader, *loader]
    host = sd.DataLoader(export, BATCH, **order)
    assert_same_batches(kept, [*host, *host])


@pytest.mark.parametrize("preprocessor", [None, sd.NormalizerStandardize(0, 1)])
def test_the_next_batch_travels_while_the_users_queue_is_busy(load, device, preprocessor):
    queue = own_queue(device)
    with closed_gate(queue.context) as gate:
        cl.enqueue_barrier(queue, wait_for=[gate])
        batches = list(load(BATCH, device=queue, preprocessor=preprocessor))
        idle = cl.CommandQueue(queue.context)
        found = np.concatenate([batch.features.get(idle) for batch in batches])
    np.testing.assert_array_equal(found, EXPECTED)


@pytest.mark.parametrize("preprocessor", [None, sd.NormalizerStandardize(0, 1)])
def test_every_upload_is_flushed_before_its_batch_is_handed_over(
    export, device, preprocessor, monkeypatch
):
    """PoCL starts each command at once. A GPU's driver may hold it back."""
    copy, flush, held_back = cl.enqueue_copy, cl.CommandQueue.flush, {}

    def lazy_copy(queue, *arguments, **options):
        gate = cl.UserEvent(queue.context)
        held_back.setdefault(queue.int_ptr, []).append(gate)
        return copy(queue, *arguments, wait_for=[gate], **options)

    def release(queue):
        for gate in held_back.pop(queue.int_ptr, ()):
            gate.set_status(cl.command_execution_status.COMPLETE)
        flush(queue)

    with monkeypatch.context() as patch:
        patch.setattr(cl, "enqueue_copy", lazy_copy)
        patch.setattr(cl.CommandQueue, "flush", release)
        options = {"preprocessor": preprocessor, "prefetch": 0, "device_memory": 0}
        loader = sd.DataLoader(export, BATCH, device=device, **options)
        kept = list(islice(loader, 3))
    unflushed = [gate for gates in held_back.values() for gate in gates]
    for gate in unflushed:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert not unflushed
    np.testing.assert_array_equal(kept[2].features.get(), EXPECTED[2 * BATCH : 3 * BATCH])


@pytest.mark.parametrize("preprocessor", [None, sd.NormalizerStandardize(1, 2)])
def test_nothing_is_allocated_or_compiled_for_each_batch(load, device, preprocessor, allocations):
    loader, builds = load(7, device=device, preprocessor=preprocessor, shuffle=True), []
    for epoch in range(13):
        if epoch == 3:  # a device that gathers makes all of an epoch's batches at once
            allocations.clear()
        for x, _ in loader:
            x.get()
        builds.append(programs._build.cache_info())
    assert len(loader) == 35
    assert len(allocations) < 35
    assert builds[0] == builds[-1]


@pytest.mark.parametrize("memory", [8 << 20, 10 << 20])
def test_a_late_hand_over_keeps_within_device_memory(tmp_path, device, memory, monkeypatch):
    """The next group is then made before the buffers of the last one are free."""
    export = write_export(tmp_path, [numbered(0, 4096, 1021)])
    hand_over = opencl.OpenCLDevice.hand_over

    def late(self, arrays, fence):
        time.sleep(0.05 * (fence is not self._handed_over))
        hand_over(self, arrays, fence)

    monkeypatch.setattr(opencl.OpenCLDevice, "hand_over", late)
    with sd.DataLoader(export, 16, device=device, device_memory=memory) as loader:
        for _ in loader:
            loader.queue.finish()
            assert loader.stats.device_bytes <= memory
        assert loader.stats.device_bytes > memory / 2


def test_a_thousand_buffers_under_way_are_all_used_again(tmp_path, device, allocations):
    export = write_export(tmp_path, [numbered(0, 3000)])
    loader = sd.DataLoader(export, 1, device=device, device_memory="1GB", num_workers=16)
    for _ in range(2):
        allocations.clear()
        for _ in loader:
            loader.queue.finish()
    assert len(allocations) < 2000  # of 6,000 arrays


def test_sequences_of_varying_length_soon_stop_allocating(tmp_path, device, allocations):
    shards = [
        sd.DataSet(np.full((2, 3, n), n, np.float32), None, np.ones((2, n), np.float32))
        for n in range(1, 61)
    ]
    export = write_export(tmp_path / "x", shards)
    loaders = [sd.DataLoader(export, 2, device=d, prefetch=0) for d in (device, None)]
    assert_same_batches(*loaders)
    allocations.clear()
    for _ in range(3):
        assert_same_batches(*loaders)
    assert len(allocations) < 20


def test_a_dropped_loader_frees_its_memory_without_the_garbage_collector(export, device):
    loader = sd.DataLoader(export, BATCH, device=device)
    for batch in loader:  # noqa: B007
        break
    own = weakref.ref(loader._pipeline.device)
    del loader
    assert own() is None
    np.testing.assert_array_equal(batch.features.get(), EXPECTED[:BATCH])


def test_running_out_of_device_memory_says_what_to_do(export, device, monkeypatch):
    def exhausted(queue, size, kind):
        code = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
        raise cl.MemoryError(cl._cl._ErrorRecord(routine="clCreateBuffer", code=code, msg=""))

    monkeypatch.setattr(buffers, "allocate", exhausted)
    with pytest.raises(sd.SetupError, match=r"out of memory.*hold fewer"):
        list(sd.DataLoader(export, BATCH, device=device))

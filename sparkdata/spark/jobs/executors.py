"""Training on the executors: one barrier task for each rank, with a loader of its own."""

import json
import os
import re
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from pyspark import BarrierTaskContext, SparkContext

from sparkdata.arguments import whole_number
from sparkdata.devices.device import visible_gpus
from sparkdata.devices.torch.process import as_current_gpu
from sparkdata.errors import SetupError, UsageError
from sparkdata.loader.data_loader import DataLoader
from sparkdata.loader.mix import pinned
from sparkdata.loader.options import is_export
from sparkdata.messages import Option
from sparkdata.spark.jobs.failures import spark_errors_explained
from sparkdata.spark.runtime.internals import count_executors, count_slots
from sparkdata.spark.runtime.session import is_local, spark_context, spark_session

R = TypeVar("R")

# Executors register some seconds after a session starts, and often one shortly after another.
_START_UP_SECONDS = 60.0
_STRAGGLER_SECONDS = 5.0


def run_on_executors(
    train: Callable[[DataLoader], R],
    uri: Any,
    world_size: int | None = None,
    **loader_options: Any,
) -> list[R]:
    """Calls `train(loader)` in `world_size` tasks at once, and returns the results by rank.

    The default is one task for each slot. All read the version that is newest now, straight from
    storage. device="opencl" or "cuda" means the GPU that Spark gave the task. If one task fails,
    the others are stopped and nothing is retried.
    """
    if not callable(train):
        raise UsageError(f"train must be a function of a loader, not {train!r:.60}.")
    if world_size is not None:
        whole_number("world_size", world_size)
    _check_placement(loader_options)
    source = uri
    if is_export(uri):
        source = pinned(uri, loader_options.pop("storage_options", None))
    context = spark_context(spark_session(), "run_on_executors()")
    size = _claim_slots(context, world_size)
    # Wrong options fail here. The device and the cache belong to the executors' machines.
    local: dict[str, Any] = {"device": None, "cache_dir": None, "cache_size": None}
    with DataLoader(source, **(loader_options | local), rank=0, world_size=size) as trial:
        # Tasks could not tell that their copies of a generator are alike.
        loader_options |= {"seed": trial.state_dict()["seed"], "generator": None}

    def run(_: Any) -> list[R]:
        return [_run_rank(train, source, loader_options)]

    with spark_errors_explained():
        return context.parallelize(range(size), size).barrier().mapPartitions(run).collect()


def _check_placement(options: Mapping[str, Any]) -> None:
    for name in ("rank", "distributed"):
        if name in options:
            raise UsageError(
                "run_on_executors() gives each task its rank. Leave ", Option(name), " out."
            )
    if type(options.get("device")).__name__ == "CommandQueue":
        raise UsageError(
            "A CommandQueue cannot travel to the executors. Pass ", Option("device", "opencl"), "."
        )


def _claim_slots(context: SparkContext, wanted: int | None) -> int:
    """Spark itself would ask again for ten minutes before it gave up."""
    is_dynamic = context.getConf().get("spark.dynamicAllocation.enabled") == "true"
    if is_dynamic and not is_local(context):
        raise SetupError(
            "run_on_executors() needs a barrier stage, which Spark refuses under dynamic "
            "allocation. Set spark.dynamicAllocation.enabled=false."
        )
    slots = count_slots(context) if is_local(context) else _await_slots(context, wanted)
    if slots < (wanted or 1):
        raise SetupError(
            f"run_on_executors() needs {wanted or 1} task slots at once, but {context.master} has "
            f"{slots}. A slot is spark.task.cpus cores, plus a GPU if tasks ask for one. "
            "Lower ",
            Option("world_size", python="world_size"),
            ", or add executors.",
        )
    return wanted or slots


def _await_slots(context: SparkContext, wanted: int | None) -> int:
    """Waits only for the executors that a new session is still starting."""
    local_cluster = re.match(r"local-cluster\[\s*(\d+)", str(context.master))
    planned = (
        local_cluster[1] if local_cluster else context.getConf().get("spark.executor.instances")
    )
    deadline = context.startTime / 1000 + _START_UP_SECONDS
    slots, last_change = 0, time.time()
    while True:
        executors = count_executors(context)
        if (found := count_slots(context)) != slots:
            slots, last_change = found, time.time()
        is_complete = (
            executors >= int(planned)
            if planned
            else slots and time.time() > last_change + _STRAGGLER_SECONDS
        )
        if is_complete or time.time() > deadline or (wanted and slots >= wanted):
            return slots
        time.sleep(0.1)


def _run_rank(train: Callable[[DataLoader], R], source: Any, options: Mapping[str, Any]) -> R:
    task = BarrierTaskContext.get()
    hosts = [info.address.rpartition(":")[0].strip("[]") for info in task.getTaskInfos()]
    rank = task.partitionId()
    port = task.allGather(str(_free_port()) if rank == 0 else "")[0]
    is_open = str(options.get("device")) in ("opencl", "cuda")
    gpu = _assigned_gpu(task, hosts[rank], is_open)
    if is_open and gpu is not None:
        options = {**options, "device": f"{options['device']}:{gpu}"}
    variables = {
        "MASTER_ADDR": hosts[0],
        "MASTER_PORT": port,
        "RANK": rank,
        "WORLD_SIZE": len(hosts),
        "LOCAL_RANK": hosts[:rank].count(hosts[rank]) if gpu is None else gpu,
        "LOCAL_WORLD_SIZE": hosts.count(hosts[rank]),
    }
    with _launched(variables), ExitStack() as stack:
        loader = DataLoader(source, **options, rank=rank, world_size=len(hosts))
        stack.callback(loader.close)
        if getattr(loader.device, "type", None) == "cuda":
            # Frameworks put the model on one or the other.
            os.environ["LOCAL_RANK"] = str(loader.device.index)
            stack.enter_context(as_current_gpu(loader.device))
        return train(loader)


def _assigned_gpu(task: BarrierTaskContext, host: str, is_needed: bool) -> int | None:
    """Its number here: NVIDIA's drivers, OpenCL's too, count from 0 what they are told to show.

    An address names one of those, or is such a number already. The neighbours' tell which.
    """
    gpu, visible = task.resources().get("gpu"), visible_gpus()
    address = gpu.addresses[0] if gpu and gpu.addresses else None
    everyone = map(json.loads, task.allGather(json.dumps([[host, visible], address])))
    if address is None:
        return None
    if all(each in visible for place, each in everyone if place == [host, visible]):
        return visible.index(address)
    if address.isdecimal() and not 0 < len(visible) <= int(address):
        return int(address)
    if is_needed:
        shown = f"CUDA_VISIBLE_DEVICES={','.join(visible)}" if visible else "this machine"
        raise SetupError(
            f'Spark assigned the GPU "{address}", which is not a device number of {shown}. '
            "Discover the GPUs with conf/opencl-discovery.sh."
        )
    return None


@contextmanager
def _launched(variables: Mapping[str, object]) -> Iterator[None]:
    """As under torchrun. Spark reuses its Python workers, so nothing may stay behind."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update({name: str(value) for name, value in variables.items()})
    try:
        yield
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            distributed.destroy_process_group()
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))  # it never listens
        return int(probe.getsockname()[1])

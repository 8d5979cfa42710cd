"""Finds OpenCL devices, and picks one."""

import os
import sys
import warnings
from functools import cache

import pyopencl as cl

from sparkdata.devices.device import visible_gpus
from sparkdata.devices.opencl.compiler import can_compile, ensure_cache_folder, why_no_kernels
from sparkdata.errors import SetupError, SparkDataWarning, UsageError

_KINDS = {cl.device_type.GPU: "GPU", cl.device_type.ACCELERATOR: "accelerator"}
_PREFERENCE = ("GPU", "accelerator", "CPU")


def list_devices() -> list[cl.Device]:
    """GPUs first, and discrete ones before integrated. Position n here is "opencl:n"."""
    ensure_cache_folder()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    devices = [device for platform in platforms for device in _devices_of(platform)]
    if not devices:
        raise SetupError(
            "No OpenCL device was found. Install your GPU's OpenCL driver. To run on the CPU, "
            'install PoCL: in a checkout of sparkdata, pip install ".[pocl]". '
            "Or leave device= out, and load to NumPy."
        )
    return sorted(devices, key=_rank)


def gpu_addresses() -> list[str]:
    """For Spark. conf/opencl-discovery.sh gives the same, where sparkdata is not installed."""
    gpus = [device for device in list_devices() if kind_of(device) == "GPU" and can_compile(device)]
    count = sum(not _shares_host_memory(device) for device in gpus) or len(gpus)
    return visible_gpus() if len(visible_gpus()) == count else list(map(str, range(count)))


def kind_of(device: cl.Device) -> str:
    # A simulator claims every type at once, and must never win over hardware.
    if device.type & cl.device_type.CPU:
        return "CPU"
    return next((name for bit, name in _KINDS.items() if device.type & bit), "accelerator")


def describe(device: cl.Device) -> str:
    return f"{device.name.strip()} ({kind_of(device)}, {device.platform.name.strip()})"


def default_device() -> cl.Device:
    """What "opencl" means."""
    devices = list_devices()
    choice = os.environ.get("PYOPENCL_CTX")
    if not choice:
        return devices[0]
    try:
        return cl.choose_devices(interactive=False, answers=choice.split(":"))[0]
    except (cl.Error, RuntimeError) as error:
        raise SetupError(
            f'PYOPENCL_CTX="{choice}" names no device here ({error}). Unset it, or set it to '
            "PLATFORM:DEVICE. `sparkdata devices` lists them."
        ) from None


def open_queue(device: str | cl.Device | cl.CommandQueue) -> cl.CommandQueue:
    ensure_cache_folder()
    found = _named(device) if isinstance(device, str) else device
    queue = _shared_queue(found) if isinstance(found, cl.Device) else found
    if reason := why_no_kernels(queue.device):
        _warn(f"NumPy does the transforms. {describe(queue.device)} cannot run kernels: {reason}")
    return queue


def _named(device: str) -> cl.Device:
    if device == "opencl":
        chosen = default_device()
        if kind_of(chosen) == "CPU" and not os.environ.get("PYOPENCL_CTX"):
            _warn(
                f"There is no OpenCL GPU here, so batches go to {describe(chosen)}. "
                'Pass device="opencl:0" to choose it without this warning.'
            )
        return chosen
    number = device.removeprefix("opencl:")
    if not number.isdecimal():
        raise UsageError(f'Expected "opencl" or a numbered device like "opencl:1", not "{device}".')
    devices = list_devices()
    if int(number) >= len(devices):
        found = "; ".join(f"opencl:{index} is {describe(d)}" for index, d in enumerate(devices))
        raise UsageError(f'There is no device "{device}" here: {found}.')
    return devices[int(number)]


@cache
def _shared_queue(device: cl.Device) -> cl.CommandQueue:
    """One for each device, so that a model can take batches from several loaders."""
    try:
        return cl.CommandQueue(cl.Context([device]))
    except cl.Error as error:
        raise SetupError(
            f"Cannot open {describe(device)}: {error}. If another process holds it, "
            "pick another from `sparkdata devices`."
        ) from None


def _devices_of(platform: cl.Platform) -> list[cl.Device]:
    try:
        return [device for device in platform.get_devices() if device.available]
    except cl.Error:
        return []  # a driver without its hardware


def _rank(device: cl.Device) -> tuple[bool, int, bool]:
    return not can_compile(device), _PREFERENCE.index(kind_of(device)), _shares_host_memory(device)


def _shares_host_memory(device: cl.Device) -> bool:
    try:
        return bool(device.host_unified_memory)
    except cl.Error:
        return False  # the query is optional since OpenCL 2.0


def _warn(message: str) -> None:
    """At the user's line, however deep in sparkdata this is."""
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("sparkdata."):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, SparkDataWarning, stacklevel=depth)

"""Times small calls from Python beside PyOpenCL's and dpctl's, on each OpenCL device.

Each library has its own context on the device. The cases take turns, and each figure is the median of the rounds.
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gpuferry as gf
import numpy as np
import numpy.typing as npt

Bytes = npt.NDArray[np.uint8]


@dataclass
class Case:
    name: str
    library: str
    call: Callable[[], object]
    result: Callable[[], Bytes]
    """The bytes that the call has moved."""
    drain: Callable[[], object] = lambda: None

    def microseconds(self, calls: int) -> float:
        call = self.call
        start = time.perf_counter()
        for _ in range(calls):
            call()
        self.drain()
        return (time.perf_counter() - start) / calls * 1e6


def gpuferry_cases(device: gf.Device, data: Bytes) -> Iterator[Case]:
    ctx = gf.Context(device)
    a, b, stream = ctx.to_device(data), ctx.device_array_like(data), ctx.stream()
    yield Case("to_device", "gpuferry", lambda: ctx.to_device(data), lambda: ctx.to_device(data).copy_to_host())
    yield Case("copy_to_host", "gpuferry", lambda: a.copy_to_host(), a.copy_to_host)
    yield Case("queued copy", "gpuferry", lambda: b.copy_to_device(a, stream), b.copy_to_host, stream.synchronize)


def pyopencl_cases(cl: Any, device: Any, data: Bytes) -> Iterator[Case]:
    arrays, tools = importlib.import_module("pyopencl.array"), importlib.import_module("pyopencl.tools")
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    pool = tools.MemoryPool(tools.ImmediateAllocator(queue))
    a = arrays.to_device(queue, data)
    b, c = arrays.empty_like(a), arrays.empty_like(a)
    source, target = a.data, c.data

    def upload() -> Any:
        return arrays.to_device(queue, data, allocator=pool)

    def download() -> Bytes:
        out = np.empty_like(data)
        cl.enqueue_copy(queue, out, source)
        return out

    yield Case("to_device", "PyOpenCL to_device, pooled", upload, lambda: upload().get())
    yield Case("copy_to_host", "PyOpenCL Array.get", lambda: a.get(), a.get)
    yield Case("copy_to_host", "PyOpenCL enqueue_copy", download, download)
    yield Case("queued copy", "PyOpenCL b[...] = a", lambda: b.setitem(..., a), b.get, queue.finish)
    yield Case(
        "queued copy", "PyOpenCL enqueue_copy", lambda: cl.enqueue_copy(queue, target, source), c.get, queue.finish
    )


def dpctl_cases(model: str, data: Bytes) -> Iterator[Case]:
    try:
        dpctl, memory = importlib.import_module("dpctl"), importlib.import_module("dpctl.memory")
    except ImportError:
        print("  dpctl is not installed")
        return
    devices = [
        d for d in dpctl.get_devices("opencl") if d.name.strip() == model and d.has_aspect_usm_device_allocations
    ]
    if not devices:
        print("  dpctl cannot allocate on this device")
        return
    queue = dpctl.SyclQueue(devices[0])

    def upload() -> Any:
        block = memory.MemoryUSMDevice(data.nbytes, queue=queue)
        block.copy_from_host(data)
        return block

    block = upload()
    yield Case("to_device", "dpctl MemoryUSMDevice", upload, lambda: upload().copy_to_host())
    yield Case("copy_to_host", "dpctl MemoryUSMDevice", lambda: block.copy_to_host(), block.copy_to_host)


def compare(cases: list[Case], data: Bytes, rounds: int, calls: int) -> None:
    times = [[case.microseconds(calls) for case in cases] for _ in range(rounds + 1)][1:]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    for case in cases:
        if not np.array_equal(case.result(), data):
            raise SystemExit(f"{case.name} by {case.library} gave the wrong bytes")
    ours = {case.name: median for case, median in zip(cases, medians, strict=True) if case.library == "gpuferry"}
    print(f"  {'case':<13} {'gpuferry':>10}  {'baseline':<27} {'':>10}  times as fast")
    for name, our_time in ours.items():
        for case, median in zip(cases, medians, strict=True):
            if case.name == name and case.library != "gpuferry":
                print(f"  {name:<13} {our_time:7.2f} us  {case.library:<27} {median:7.2f} us  {median / our_time:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=64, help="the size of each array (64)")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--calls", type=int, default=2000, help="in each round, before a queued case waits (2000)")
    options = parser.parse_args()
    if min(options.bytes, options.rounds, options.calls) < 1:
        parser.error("every option must be at least 1")
    cl = importlib.import_module("pyopencl")
    data = np.random.default_rng(1).integers(1, 256, options.bytes, dtype=np.uint8)
    theirs = {device.name.strip(): device for platform in cl.get_platforms() for device in platform.get_devices()}
    ours = {device.model: device for device in gf.devices() if device.driver == "opencl"}
    if not ours:
        raise SystemExit("there is no OpenCL device")
    for model, device in ours.items():
        print(f"{device.name}: {model}")
        cases = [*gpuferry_cases(device, data), *pyopencl_cases(cl, theirs[model], data), *dpctl_cases(model, data)]
        compare(cases, data, options.rounds, options.calls)


if __name__ == "__main__":
    main()

"""Kernel arguments that go through a temporary copy: those that are not aligned, native and in C order."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ._arguments import In, Out
from ._core import Context, DeviceArray, Stream, _spans_overlap
from ._errors import InvalidArgumentError
from ._found import Use
from ._host import Layout, numpy_at
from ._import import resolve
from ._types import HostArray


class Memory(NamedTuple):
    """An array argument."""

    position: int
    array: DeviceArray | HostArray
    access: int
    staged: bool


def stage(
    arguments: list[tuple[int, Any, int, bool]], pairs: list[tuple[object, int]], context: Context,
    stream: Stream | None,
) -> list[tuple[DeviceArray, DeviceArray | HostArray]]:
    """`arguments` have the fields of Memory. Puts their temporaries into `pairs`.

    Returns those to copy back after the launch, with their arrays.
    """
    memories = [Memory(position, resolve(array, Use.READ).array, access, staged)
                for position, array, access, staged in arguments]
    results = []
    for group in _groups(memories, context):
        array, accesses = group[0].array, {memory.access for memory in group}
        temporary = context.device_array(array.shape, array.dtype, stream=stream)
        if accesses != {Out.access}:
            temporary.copy_to_device(array, stream)
        if accesses != {In.access}:
            results.append((temporary, next(memory.array for memory in group if memory.access != In.access)))
        for memory in group:
            pairs[memory.position] = temporary, memory.access
    return results


def _groups(memories: list[Memory], context: Context) -> list[list[Memory]]:
    """The staged arguments. Those that are one view share a temporary, so they stay one piece of memory."""
    if all(memory.access == In.access for memory in memories):
        return [[memory] for memory in memories if memory.staged]
    views = [each.array if isinstance(each.array, DeviceArray) else context._wrap(each.array) for each in memories]
    leaders = list(range(len(memories)))
    for second, later in enumerate(memories):
        for first, earlier in enumerate(memories[:second]):
            if not (earlier.staged or later.staged) or not _spans_overlap(views[first], views[second]):
                continue
            if _same_view(views[first], views[second]):
                leaders[second] = leaders[first]
            elif not earlier.access == later.access == In.access and _share_bytes(views[first], views[second]):
                raise InvalidArgumentError(
                    f"arguments {earlier.position} and {later.position} overlap and one is written, but a kernel can "
                    "share only aligned arrays in C order, or one view twice; copy one of them first"
                )
    groups = [[memory for memory, leader in zip(memories, leaders, strict=True) if leader == each]
              for each in sorted(set(leaders))]
    return [group for group in groups if any(memory.staged for memory in group)]


def _place(array: DeviceArray) -> tuple[int, int]:
    """The OpenCL object that holds element [0, ..., 0], or 0, and its address there."""
    if (address := array._host_address) is not None:
        return 0, address
    handle, offset = array.native
    return (handle, offset) if array.context.device.driver == "opencl" else (0, handle)


def _same_view(a: DeviceArray, b: DeviceArray) -> bool:
    def steps(array: DeviceArray) -> list[tuple[int, int]]:
        return [(count, stride) for count, stride in zip(array.shape, array.strides, strict=True) if count > 1]

    return a.shape == b.shape and a.dtype == b.dtype and steps(a) == steps(b) and _place(a) == _place(b)


def _share_bytes(a: DeviceArray, b: DeviceArray) -> bool:
    """For arrays whose spans overlap, as a[::2] and a[1::2] do. It errs on the side of yes."""
    (object_a, address_a), (object_b, address_b) = _place(a), _place(b)
    if object_a != object_b:
        return True
    # NumPy works it out from the addresses alone. Offsets are moved up, since 0 is no address.
    models = [numpy_at(address + 1, Layout.of(array.dtype, array.shape, array.strides), True, None)
              for array, address in ((a, address_a), (b, address_b))]
    return np.may_share_memory(models[0], models[1], max_work=100_000)  # type: ignore[arg-type]

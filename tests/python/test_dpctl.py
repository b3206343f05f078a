"""The real dpctl. It needs a SYCL device with USM, such as Intel's OpenCL runtime for CPUs."""

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, missing, need

dpctl = need("dpctl")
memory = need("dpctl.memory")
devices = [device for device in dpctl.get_devices() if device.has_aspect_usm_device_allocations]
if not devices:
    missing("dpctl finds no device with USM")
queue = dpctl.SyclQueue(devices[0])

VALUES = np.arange(24, dtype=np.int32)
KINDS = [memory.MemoryUSMDevice, memory.MemoryUSMShared, memory.MemoryUSMHost]


def usm(kind=memory.MemoryUSMDevice):
    block = kind(VALUES.nbytes, queue=queue)
    block.copy_from_host(VALUES.view(np.uint8))
    return block


class UsmArray:
    """A typed view, as dpnp describes its arrays: strides and the offset count elements."""

    dtype = VALUES.dtype

    def __init__(self, block, readonly=False, **layout):
        self.block, interface = block, block.__sycl_usm_array_interface__
        data = interface["data"][0], readonly
        self.__sycl_usm_array_interface__ = {**interface, "data": data, "typestr": "<i4", **layout}


@pytest.mark.parametrize("kind", KINDS)
def test_its_memory_is_either_end_of_a_copy(ctx, stream, kind):
    block, array, buffer = usm(kind), ctx.device_array((4, 6), np.int32), ctx.alloc(100, zero=True)
    array.copy_to_device(block, stream)
    buffer.copy_from_device(block, stream)
    assert_same(array, VALUES.reshape(4, 6))
    assert buffer.copy_to_host().tobytes() == VALUES.tobytes() + bytes(4)
    assert array[::-1, 0].copy_to_host(block, stream) is block
    assert block.copy_to_host().view(np.int32).tolist() == [18, 12, 6, 0, *range(4, 24)]


@pytest.mark.parametrize("syclobj", [queue, queue.sycl_context])
def test_strides_and_offsets(ctx, syclobj):
    block, expected = usm(), VALUES.reshape(4, 6).copy()
    view = UsmArray(block, shape=(3, 2), strides=(-6, 2), offset=19, syclobj=syclobj)
    assert_same(ctx.to_device(view), expected[:0:-1, 1:4:2])
    ctx.to_device([-1.0, -2.0]).copy_to_host(view)
    expected[:0:-1, 1:4:2] = -1, -2
    assert_same(block.copy_to_host().view(np.int32), expected.ravel())
    assert ctx.to_device(UsmArray(block, shape=(0, 2))).shape == (0, 2)


def test_work_on_its_queue_comes_first(host):
    size = 1 << 26
    block, ones = memory.MemoryUSMDevice(size, queue=queue), np.ones(size, np.uint8)
    block.memset()
    event = queue.memcpy_async(block, ones, size)
    assert host.to_device(UsmArray(block, shape=(), offset=size // 4 - 1)).copy_to_host() == 0x01010101
    event.wait()


def test_mistakes_are_refused(host):
    with pytest.raises(ValueError, match="too large: 96 bytes.*holds 95 bytes"):
        host.alloc(95).copy_from_device(usm())
    with pytest.raises(ValueError, match="read-only"):
        host.to_device(VALUES).copy_to_host(UsmArray(usm(), readonly=True, shape=(24,)))
    with pytest.raises(BufferError, match="to_device"):
        gf.asarray(usm())


@pytest.mark.parametrize("kind", KINDS[1:])
def test_memory_that_the_host_can_address_is_shared(kind):
    block = usm(kind)
    gf.asarray(UsmArray(block, shape=(2,), offset=1))[...] = -1
    assert block.copy_to_host().view(np.int32)[:4].tolist() == [0, -1, -1, 3]

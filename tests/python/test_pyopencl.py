"""The real PyOpenCL."""

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, drain, missing, need, poisoned_array

if not any(device.driver == "opencl" for device in gf.devices()):
    missing("there is no OpenCL device")
cl = need("pyopencl")
cl_array = need("pyopencl.array")

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture(scope="module")
def queue():
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])  # On Intel's runtime, a queue does not keep it.
    yield cl.CommandQueue(context)


@pytest.fixture(scope="module")
def adopted(queue):
    return gf.Context.from_opencl(queue.context)


def test_contexts_go_both_ways(queue, adopted):
    assert adopted.native == queue.context.int_ptr
    assert gf.Context.from_opencl(queue.context.int_ptr, queue.device) == adopted != gf.Context("opencl:0")
    ours = gf.Context("opencl:0")
    assert gf.Context.from_opencl(cl.Context.from_int_ptr(ours.native)) == ours


def test_its_arrays_are_shared_and_outlive_ours(queue, adopted):
    theirs, expected = cl_array.to_device(queue, GRID), GRID.copy()
    ours = gf.asarray(theirs[1:, ::-2])
    assert ours.context == adopted and ours.native == (theirs.base_data.int_ptr, 44)
    ours[...] = expected[1:, ::-2] = -1
    del ours
    assert_same(theirs.get(), expected)
    assert gf.asarray(cl_array.empty(queue, (0, 3), np.int8)).shape == (0, 3)


def test_its_arrays_and_buffers_are_ends_of_a_copy(queue, ctx):
    array, out = ctx.to_device(cl_array.to_device(queue, GRID).T), cl_array.zeros(queue, (6, 4), np.float64)
    assert array.copy_to_host(out) is out
    assert_same(out.get(), GRID.T.astype(np.float64))
    buffer = ctx.alloc(GRID.nbytes)
    buffer.copy_from_device(cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=GRID))
    assert buffer.copy_to_host().tobytes() == GRID.tobytes()


def test_our_work_follows_its_work_on_an_adopted_queue(queue, adopted):
    theirs, stream = cl_array.zeros(queue, 24, np.float32), adopted.external_stream(queue)
    ours, gate = gf.asarray(theirs), cl.UserEvent(queue.context)
    write = cl.enqueue_copy(queue, theirs.data, GRID, wait_for=[gate], is_blocking=False)
    try:
        result = ours.copy_to_host(stream=stream)
        with pytest.raises(gf.WaitTimeoutError):
            stream.synchronize(timeout=0.02)
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    stream.synchronize()
    write.wait()
    assert_same(result, GRID.ravel())


def test_its_kernel_runs_on_our_memory_between_two_queued_copies():
    ctx = gf.Context("opencl:0")
    first, middle, last = ctx.stream(), ctx.stream(), ctx.stream()
    queue = cl.CommandQueue.from_int_ptr(middle.native)
    source = "kernel void twice(global float *a, ulong start) { a[start + get_global_id(0)] *= 2; }"
    twice = cl.Kernel(cl.Program(queue.context, source).build(), "twice")
    array = ctx.to_device(GRID, first)
    cl_mem, offset = array[2:].native
    with middle.native_work(array[2:]):
        twice(queue, (12,), None, cl.Buffer.from_int_ptr(cl_mem), np.uint64(offset // 4))
    with last.auto_synchronize():
        result = array.copy_to_host(stream=last)
    assert_same(result, np.where(GRID < 12, GRID, 2 * GRID))


def test_a_queue_of_another_context_is_refused(queue):
    with pytest.raises(gf.ContextMismatchError):
        gf.Context("opencl:0").external_stream(queue)


def test_an_array_in_shared_virtual_memory_is_shared(queue, adopted, host):
    allocator = need("pyopencl.tools").SVMAllocator(queue.context, alignment=0, queue=queue)
    theirs, expected = cl_array.to_device(queue, GRID, allocator=allocator), GRID.copy()
    assert_same(host.to_device(theirs[1:, ::-2]), GRID[1:, ::-2])
    gf.asarray(theirs[2:])[:, ::2] = expected[2:, ::2] = -1
    assert_same(theirs.get(), expected)


def test_vector_types_keep_their_titles(queue, ctx):
    vectors = GRID.view(need("pyopencl.cltypes").float2)
    swapped = np.dtype({"names": ["s0", "s1"], "titles": ["x", "y"], "formats": [">f4"] * 2})
    for array in (ctx.to_device(cl_array.to_device(queue, vectors)), ctx.to_device(vectors, dtype=vectors.dtype),
                  ctx.to_device(vectors.astype(swapped))):
        assert_same(array["y"], vectors["y"])
        assert_same(array.copy_to_host()["x"], vectors["x"])
    assert "x" in ctx.device_array(1, vectors.dtype).dtype.fields


def test_a_destination_is_poisoned_until_its_failure_is_reported(queue, adopted):
    stream, theirs = adopted.stream(), cl_array.to_device(queue, np.arange(4, dtype=np.int32))
    poisoned_array(adopted, stream).copy_to_host(theirs, stream)
    drain(stream)
    for call in lambda: adopted.to_device(theirs), lambda: adopted.to_device(theirs), stream.synchronize:
        with pytest.raises(gf.KernelError):
            call()
    assert adopted.to_device(theirs).copy_to_host().tolist() == [0, 1, 2, 3]

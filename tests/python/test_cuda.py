"""CUDA's protocols, against the simulated driver."""

import contextlib
import ctypes
import threading
from ctypes import byref, c_uint
from pathlib import Path

import gpuferry as gf
import numpy as np
import pytest
from foreign_cuda import LEGACY, Array, Driver
from stream_rules import StreamRules
from support import (
    OnlyDLPack,
    OnlyInterface,
    assert_same,
    compiled,
    drain,
    missing,
    poisoned_array,
    run_python,
    simulator,
)

sim = simulator() or missing("the simulated CUDA driver is not in use")
sim.ferry_sim_calls.restype = ctypes.c_uint64
driver = Driver(sim)


@pytest.fixture(autouse=True)
def current_context():
    driver.CtxPushCurrent(driver.context)
    yield
    driver.make("CtxPopCurrent")
    text = ctypes.create_string_buffer(4096)
    assert sim.ferry_sim_take_violations(text, ctypes.c_size_t(len(text))) == 0, text.value.decode()


@pytest.fixture
def cuda():
    return gf.Context("cuda:0")


class TestStreamRules(StreamRules):
    streams = [LEGACY]
    on = staticmethod(driver.on)
    release = staticmethod(sim.ferry_sim_resume)

    def stream(self):
        self.streams.append(driver.make("StreamCreateWithPriority", c_uint(1), 0))
        return self.streams[-1]

    def default_stream(self):
        return LEGACY

    def external(self, handle):
        return handle

    def handle(self, stream):
        return stream

    def busy(self, stream):
        # The simulator runs work late, so give it the chance.
        try:
            gf.Context("cuda:0").external_stream(stream).synchronize(timeout=0.02)
        except gf.WaitTimeoutError:
            return True
        return False

    def synchronize(self):
        for stream in self.streams:
            driver.StreamSynchronize(stream)

    def hold(self):
        if self.strict:
            sim.ferry_sim_hold_next()
            driver.MemsetD32Async(driver.make("MemAlloc", 4), c_uint(0), 1, driver.current)

    @contextlib.contextmanager
    def released_once_waiting(self):
        # A wait polls, so the hold ends only if the call does wait for it.
        polls, done = sim.ferry_sim_calls(b"cuEventQuery"), threading.Event()

        def watch():
            while sim.ferry_sim_calls(b"cuEventQuery") < polls + 50 and not done.is_set():
                pass
            self.release()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()

    def full(self, count, value):
        array = Array(driver, count)
        self.fill(array, value)
        return array

    def fill(self, array, value):
        driver.MemsetD32Async(array.pointer, c_uint(value), array.count, driver.current)

    def copy(self, dst, src):
        driver.MemcpyDtoDAsync(dst.pointer, src.pointer, 4 * src.count, driver.current)

    def read(self, array):
        self.synchronize()
        return array.read()

    def from_dlpack(self, source):
        return Array.from_dlpack(driver, source)

    def from_interface(self, source):
        return Array.from_interface(driver, source)

    @contextlib.contextmanager
    def capture(self, stream):
        graph, nodes = ctypes.c_void_p(), ctypes.c_size_t()

        def replay():  # The simulator only counts what is captured.
            driver.GraphGetNodes(graph, 0, byref(nodes))
            driver.GraphDestroy(graph)
            assert nodes.value == 1

        driver.StreamBeginCapture(stream, 0)
        with driver.on(stream):
            yield replay
        driver.StreamEndCapture(stream, byref(graph))


@pytest.mark.parametrize("protocol", [OnlyDLPack, OnlyInterface])
def test_memory_of_the_same_context_is_copied_on_the_device(cuda, protocol):
    source, array = cuda.to_device(np.arange(1000)), cuda.device_array(1000, np.int64)
    sim.ferry_sim_reset_counts()
    array.copy_to_device(protocol(source))
    calls = [sim.ferry_sim_calls(f"cuMemcpy{kind}Async".encode()) for kind in ("DtoD", "DtoH", "HtoD")]
    assert calls == [1, 0, 0]
    assert_same(array, np.arange(1000))


@pytest.mark.parametrize("protocol", [OnlyDLPack, OnlyInterface])
@pytest.mark.parametrize("device, private", [("cuda:1", False), ("cuda:0", True)])
def test_memory_of_another_context_is_found_there(cuda, protocol, device, private):
    owner = gf.Context(device, private=private)
    source = owner.to_device(np.arange(1000), owner.stream())
    assert gf.asarray(protocol(source)).context == owner
    assert_same(cuda.to_device(protocol(source[::-2])), np.arange(1000)[::-2])
    with pytest.raises(gf.ContextMismatchError) as caught:
        gf.asarray(protocol(source), cuda)
    assert (caught.value.expect, caught.value.got) == (cuda, owner)


def test_a_pinned_array_travels_by_dma(cuda):
    pinned, stream = cuda.pinned_array(1 << 16, np.int32), cuda.stream()
    pinned[:] = 3
    array = cuda.device_array_like(pinned)
    sim.ferry_sim_reset_counts()
    sim.ferry_sim_pause()
    try:
        array.copy_to_device(pinned, stream)
        assert sim.ferry_sim_calls(b"cuMemcpyHtoDAsync") == 1  # A staged copy would be on another thread, later.
    finally:
        sim.ferry_sim_resume()
    assert_same(array, pinned)


def test_a_context_is_adopted(cuda):
    assert gf.Context.from_cuda(driver.context) == cuda
    assert gf.Context.from_cuda(ctypes.c_void_p(cuda.native)) == cuda
    own = driver.make("CtxCreate", c_uint(0), 0)
    driver.make("CtxPopCurrent")
    adopted = gf.Context.from_cuda(own)
    assert adopted != cuda and adopted.native == own
    assert_same(adopted.to_device([1, 2]), [1, 2])


def test_the_interface_describes_the_array(cuda, host):
    array = cuda.device_array((4, 6), np.float32)
    pointer = array.native[0]
    expected = {"version": 3, "shape": (4, 6), "strides": None, "typestr": "<f4", "data": (pointer, False)}
    assert array.__cuda_array_interface__ == {**expected, "stream": None}
    view = array[1:, ::-2].__cuda_array_interface__
    assert (view["shape"], view["strides"], view["data"]) == ((3, 3), (24, -8), (pointer + 44, False))
    assert array[:0].__cuda_array_interface__["data"] == (0, False)
    assert not hasattr(host.device_array(3), "__cuda_array_interface__")


@pytest.mark.parametrize("dtype", ["M8[s]", np.dtype([("a", "u1"), ("b", "f8")], align=True)])
def test_the_interface_carries_what_dlpack_cannot(cuda, dtype):
    expected = np.arange(5).astype(dtype)
    array = cuda.to_device(expected)
    both = OnlyInterface(array)
    both.__dlpack__, both.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
    assert gf.asarray(both).copy_to_host().tolist() == expected.tolist()


def test_the_interfaces_void_is_the_producers_real_type_if_it_says(cuda):
    array = cuda.to_device([1.5, -2], dtype=gf.bfloat16)
    says, silent = OnlyInterface(array), OnlyInterface(array)
    for says.dtype in array.dtype, "torch.bfloat16":
        assert_same(cuda.to_device(says, dtype=float), [1.5, -2])
    assert gf.asarray(silent).dtype == "V2"
    with pytest.raises(TypeError, match="void"):
        cuda.to_device([9.0, 9.0]).copy_to_host(silent)
    assert_same(gf.asarray(silent).view(gf.bfloat16), array)


@pytest.mark.parametrize("export", [np.from_dlpack, lambda array: np.asarray(array, copy=False), None])
def test_exported_pinned_memory_is_not_reused(export):
    private = gf.Context("cuda:0", private=True)

    def make():
        return export(private.alloc(4096, pinned=True).as_array(512, float)) if export else private.pinned_array(512)

    make()
    before = sim.ferry_sim_calls(b"cuMemHostAlloc")
    make()
    assert sim.ferry_sim_calls(b"cuMemHostAlloc") == before + 1


def test_an_interface_of_uint8_is_not_untyped_bytes(cuda):
    array = cuda.to_device(np.zeros(3))
    array.copy_to_device(OnlyInterface(cuda.to_device([1, 2, 3], dtype=np.uint8)))
    assert_same(array, [1.0, 2.0, 3.0])


def test_an_empty_interface_suits_any_context():
    second = gf.Context("cuda:1")
    empty = OnlyInterface(second.device_array(0, np.int32))
    assert gf.asarray(empty, second).context == second
    compiled(second)[1, 1](empty, empty, np.uint64(0))


@pytest.mark.parametrize("call", ["array.__cuda_array_interface__", "with cuda.stream().native_work(array): int(0)"])
def test_ctrl_c_during_an_exchange_leaves_no_bracket_open(call):
    code = f"""
        import os, signal, threading
        import gpuferry as gf
        cuda, host = gf.Context("cuda:0"), gf.Context("host")
        array, source, stream, gate = cuda.to_device([0]), host.to_device([1]), host.stream(), threading.Event()
        stream.call(gate.wait)
        array.copy_to_device(source, stream)
        timer = threading.Timer(0.2, lambda: (os.kill(os.getpid(), signal.SIGINT), gate.set()))
        try:
            timer.start()
            {call}
            timer.join()
        except KeyboardInterrupt:
            print(cuda.to_device([2]).copy_to_host())
    """
    assert run_python(code).stdout == "[2]\n"


def test_bad_interfaces_are_refused(cuda):
    array = cuda.device_array(10, np.int32)
    for error, text, changes in [
        (ValueError, "stream 0", {"stream": 0}),
        (BufferError, "mask", {"mask": array}),
        (TypeError, "Python objects", {"typestr": "|O"}),
        (ValueError, "strides", {"strides": (4, 4)}),
        (gf.RangeError, "allocation|bytes", {"shape": (1 << 30,)}),
        (gf.InvalidArgumentError, "pointer|know", {"data": (4096, False)}),
    ]:
        with pytest.raises(error, match=text):
            gf.asarray(OnlyInterface(array, **changes))


def test_dlpacks_special_streams(cuda):
    array, stream = cuda.device_array(10), cuda.stream()
    with pytest.raises(ValueError, match="stream=0"):
        array.__dlpack__(stream=0)
    sim.ferry_sim_pause()
    try:
        array.copy_to_device(cuda.device_array(10), stream)
        for handle, waits in (-1, 0), (2, 1):
            sim.ferry_sim_reset_counts()
            array.__dlpack__(stream=handle)
            assert sim.ferry_sim_calls(b"cuStreamWaitEvent") == waits
    finally:
        sim.ferry_sim_resume()


@pytest.mark.parametrize("stream", ["None", "ctx.stream()"])
def test_other_threads_run_while_a_closing_context_waits_for_another_librarys_work(stream):
    run_python(f"""
        import ctypes, sys, threading, numpy as np, gpuferry as gf
        sys.path.append({str(Path(__file__).parent)!r})
        from foreign_cuda import Driver
        sim = ctypes.CDLL("libcuda.so.1")
        driver = Driver(sim)
        driver.CtxSetCurrent(driver.context)
        side, theirs = driver.make("StreamCreateWithPriority", ctypes.c_uint(1), 0), driver.make("MemAlloc", 64)
        ctx = gf.Context("cuda:0")
        array = ctx.to_device(np.ones(1 << 16), {stream})
        ctx.synchronize()
        sim.ferry_sim_hold_next()
        driver.MemsetD8Async(theirs, ctypes.c_ubyte(0), 64, side)
        threading.Timer(0.1, sim.ferry_sim_resume).start()
        del ctx, array
    """)


@pytest.mark.parametrize("protocol", [OnlyDLPack, OnlyInterface])
def test_an_imported_destination_is_poisoned_until_its_failure_is_reported(cuda, protocol):
    stream, theirs = cuda.stream(), protocol(Array(driver, 4))
    cuda.to_device(np.arange(4, dtype=np.int32)).copy_to_host(theirs)
    with contextlib.suppress(gf.KernelError):  # Ordering the producer's stream after the copy may notice.
        poisoned_array(cuda, stream).copy_to_host(theirs, stream)
    drain(stream)
    for call in lambda: cuda.to_device(theirs), lambda: cuda.to_device(theirs), stream.synchronize:
        with pytest.raises(gf.KernelError):
            call()
    assert gf.asarray(theirs).copy_to_host().tolist() == [0, 1, 2, 3]
    cuda.synchronize()

"""CuPy, on a real GPU."""

import contextlib

import gpuferry as gf
import numpy as np
import pytest
from stream_rules import StreamRules, values
from support import OnlyDLPack, OnlyInterface, assert_same, need_gpu_library

cupy = need_gpu_library("cupy")

SPIN = cupy.RawKernel(
    'extern "C" __global__ void spin(long long n) { for (long long t = clock64(); clock64() - t < n;) {} }', "spin"
)


class Foreign:
    def __init__(self, handle):
        self.__cuda_stream__ = lambda: (0, handle)


class TestStreamRules(StreamRules):
    from_dlpack = staticmethod(cupy.from_dlpack)
    from_interface = staticmethod(cupy.asarray)

    def stream(self):
        return cupy.cuda.Stream(non_blocking=True)

    def default_stream(self):
        return cupy.cuda.Stream.null

    def external(self, handle):
        if hasattr(cupy.cuda.Stream, "from_external"):
            return cupy.cuda.Stream.from_external(Foreign(handle))
        return cupy.cuda.ExternalStream(handle)

    def on(self, stream):
        return stream

    def handle(self, stream):
        return stream.ptr

    def busy(self, stream):
        return not stream.done

    def synchronize(self):
        cupy.cuda.runtime.deviceSynchronize()

    def hold(self):
        SPIN((1,), (1,), (np.int64(900_000_000 if self.strict else 1000),))

    def full(self, count, value):
        return cupy.full(count, value, cupy.int32)

    def fill(self, array, value):
        array.fill(value)

    def copy(self, dst, src):
        cupy.copyto(dst, src)

    def read(self, array):
        self.synchronize()
        return array.get()

    @contextlib.contextmanager
    def capture(self, stream):
        x = self.new(6)
        x.fill(0)
        self.synchronize()

        def replay():
            graph.launch(stream)
            assert values(self.read(x)) == [6]

        with stream:
            stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
            try:
                yield replay
                x.fill(6)
            finally:
                graph = stream.end_capture()


@pytest.fixture
def cuda():
    return gf.Context("cuda:0")


@pytest.mark.parametrize("protocol", [OnlyDLPack, OnlyInterface])
@pytest.mark.parametrize("name", ["bool", "int8", "uint32", "float16", "float64", "complex128"])
def test_types_and_views_go_both_ways(cuda, name, protocol):
    expected = (np.arange(120) % 7).astype(name).reshape(4, 5, 6)
    assert_same(gf.asarray(protocol(cupy.asarray(expected)[1:, ::2].T)), expected[1:, ::2].T)
    take = cupy.from_dlpack if protocol is OnlyDLPack else cupy.asarray
    assert_same(take(protocol(cuda.to_device(expected)[1:, ::2].T)).get(), expected[1:, ::2].T)


@pytest.mark.parametrize("protocol", [OnlyDLPack, OnlyInterface])
def test_a_reversed_array_is_imported(cuda, protocol):
    assert_same(cuda.to_device(protocol(cupy.arange(10)[::-3])), np.arange(10)[::-3])


@pytest.mark.parametrize("protocol", [OnlyDLPack, OnlyInterface])
@pytest.mark.parametrize("allocator", ["malloc_managed", "malloc_async"])
def test_managed_and_stream_ordered_memory(cuda, allocator, protocol):
    with cupy.cuda.using_allocator(getattr(cupy.cuda, allocator)):
        x = cupy.arange(1000)
    array = gf.asarray(protocol(x))
    assert array.context == cuda
    array[:10] = -1
    assert_same(array, x.get())
    assert x.get()[9:11].tolist() == [-1, 10]


def test_the_per_thread_stream_is_ordered_both_ways(cuda):
    with cupy.cuda.Stream.ptds:
        x = cupy.zeros(1000, cupy.int32)
        x.fill(1)
        SPIN((1,), (1,), (np.int64(300_000_000),))
        x.fill(2)
        with cuda.stream().auto_synchronize() as stream:
            array = cuda.to_device(OnlyInterface(x, stream=2), stream)
            y = cupy.from_dlpack(array).copy()
        assert values(y.get()) == [2]

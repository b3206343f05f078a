"""PyTorch, on a real GPU."""

import contextlib

import gpuferry as gf
import numpy as np
import pytest
from stream_rules import StreamRules, values
from support import assert_same, compiled, need_gpu_library

torch = need_gpu_library("torch")
if not torch.cuda.is_available():
    pytest.skip("this PyTorch has no CUDA", allow_module_level=True)


class TestStreamRules(StreamRules):
    stream = staticmethod(torch.cuda.Stream)
    default_stream = staticmethod(torch.cuda.default_stream)
    external = staticmethod(torch.cuda.ExternalStream)
    on = staticmethod(torch.cuda.stream)
    synchronize = staticmethod(torch.cuda.synchronize)
    from_dlpack = staticmethod(torch.from_dlpack)

    def handle(self, stream):
        return stream.cuda_stream

    def busy(self, stream):
        return not stream.query()

    def hold(self):
        torch.cuda._sleep(900_000_000 if self.strict else 1000)

    def full(self, count, value):
        return torch.full((count,), value, dtype=torch.int32, device="cuda")

    def fill(self, array, value):
        array.fill_(value)

    def copy(self, dst, src):
        dst.copy_(src)

    def read(self, array):
        torch.cuda.synchronize()
        return array.cpu().numpy()

    def from_interface(self, exported):
        return torch.as_tensor(exported, device="cuda")

    @contextlib.contextmanager
    def capture(self, stream):
        graph, x = torch.cuda.CUDAGraph(), self.new(0)

        def replay():
            graph.replay()
            assert values(self.read(x)) == [6]

        with torch.cuda.graph(graph, stream=stream):
            yield replay
            x.fill_(6)


@pytest.fixture
def cuda():
    return gf.Context("cuda:0")


@pytest.mark.parametrize("name", ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "complex64"])
def test_types_and_views_go_both_ways(cuda, name):
    expected = (np.arange(120) % 7).astype(name).reshape(4, 5, 6)
    tensor = torch.from_numpy(expected).cuda()
    assert_same(gf.from_dlpack(tensor[1:, ::2].permute(2, 0, 1)), expected[1:, ::2].transpose(2, 0, 1))
    assert_same(torch.from_dlpack(cuda.to_device(expected)[1:, ::2].T).cpu().numpy(), expected[1:, ::2].T)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_arrays_with_no_dimensions_or_no_elements(cuda, shape):
    expected = np.full(shape, 2, np.float32)
    assert_same(gf.from_dlpack(torch.full(shape, 2.0, device="cuda")), expected)
    assert_same(torch.from_dlpack(cuda.to_device(expected)).cpu().numpy(), expected)


def test_bfloat16_converts_as_in_pytorch(cuda):
    tensor = torch.randn(1000, device="cuda")
    narrow = cuda.to_device(tensor, dtype=gf.bfloat16)
    assert torch.equal(torch.from_dlpack(narrow), tensor.bfloat16())
    assert_same(cuda.to_device(tensor.bfloat16(), dtype=np.float32), tensor.bfloat16().float().cpu().numpy())


@pytest.mark.parametrize("pinned", [False, True])
def test_tensors_on_the_host(cuda, pinned):
    tensor, out = torch.arange(100), torch.zeros(100, dtype=torch.int64, pin_memory=pinned)
    with cuda.stream().auto_synchronize() as stream:
        cuda.to_device(tensor.pin_memory() if pinned else tensor, stream).copy_to_host(out, stream)
    assert torch.equal(out, tensor)


def test_a_kernel_takes_tensors(cuda):
    x = torch.arange(1000, dtype=torch.int32, device="cuda")
    y = torch.zeros_like(x)
    compiled(cuda)[4, 256](gf.Out(y), gf.In(x), np.uint64(1000))
    assert torch.equal(y, x + 1)


def test_the_default_stream_can_be_adopted(cuda):
    stream = cuda.external_stream(torch.cuda.default_stream())
    tensor = torch.zeros(100, device="cuda")
    array = gf.from_dlpack(tensor)
    torch.cuda._sleep(200_000_000)
    tensor += 1
    result = array.copy_to_host(stream=stream)
    stream.synchronize()
    assert values(result) == [1]


def test_a_tensor_that_needs_gradients_is_refused(cuda):
    with pytest.raises((BufferError, RuntimeError), match="grad"):
        cuda.to_device(torch.zeros(3, device="cuda", requires_grad=True))


def test_a_lazy_view_is_refused(cuda):
    conjugate = torch.tensor([1 + 2j], device="cuda").conj()
    for view in conjugate, conjugate.imag:
        with pytest.raises(BufferError, match="resolve_"):
            cuda.to_device(view)


def test_a_tensor_on_any_device_is_written_after_its_streams_work():
    index = torch.cuda.device_count() - 1
    side = torch.cuda.Stream(index)
    with torch.cuda.stream(side):
        tensor = torch.empty(3, dtype=torch.bfloat16, device=index)
        torch.cuda._sleep(200_000_000)
        tensor.fill_(9)
        with torch.cuda.device(0):
            gf.Context(f"cuda:{index}").to_device([1.5, -2.25, 3], dtype=gf.bfloat16).copy_to_host(tensor)
        assert tensor.tolist() == [1.5, -2.25, 3]


@pytest.mark.parametrize("pinned", [False, True])
def test_an_exported_temporary_outlasts_the_work_on_it(cuda, pinned):
    def filled(value):
        array = cuda.alloc(1 << 22, pinned=pinned).as_array(1 << 20, np.int32)
        array[:] = value
        return array

    result = torch.zeros(1 << 20, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_dlpack(filled(1))
        torch.cuda._sleep(200_000_000)
        result.copy_(tensor, non_blocking=True)
        del tensor
        filled(2)
        assert values(result.cpu().numpy()) == [1]

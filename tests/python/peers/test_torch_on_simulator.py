"""PyTorch's export and import code, on two simulated GPUs and with side streams."""

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, compiled, need

torch = need("torch")


@pytest.fixture(params=[0, 1], ids="cuda:{}".format)
def index(request):
    """PyTorch's current device is always 0."""
    return request.param


@pytest.fixture(params=["default stream", "side stream"])
def current(request, simulated, index):
    with simulated.device(index):
        stream = simulated.Stream(0 if request.param == "default stream" else None)
    with stream.as_current():
        yield
    assert torch.cuda.current_device() == 0


def test_bfloat16_goes_both_ways_on_any_device(simulated, index, current):
    tensor = simulated.Tensor(torch.full((3,), 9, dtype=torch.bfloat16), index)
    for name in "cuda:0", "cuda:1", "host":
        array = gf.Context(name).to_device(tensor)
        assert array.dtype == gf.bfloat16 and np.asarray(array, float).tolist() == tensor.cpu().tolist()
        array[:] = values = np.asarray(array, float) * [0.5, -1, 2]
        array.copy_to_host(tensor)
        assert tensor.cpu().tolist() == values.tolist()


@pytest.mark.parametrize("call", ["read", "read on a stream", "share", "write", "launch"])
def test_work_on_the_tensors_current_stream_comes_first(simulated, index, current, call):
    ctx, tensor = gf.Context(f"cuda:{index}"), simulated.Tensor(torch.zeros(4, dtype=torch.int32), index)
    add1, array, expected = compiled(ctx), ctx.to_device(np.full(4, 5, np.int32)), 0x01010101
    with simulated.next_work_late():
        tensor.fill_bytes_(1)
        if call == "write":
            array.copy_to_host(tensor)
            array, expected = tensor.cpu(), 5
        elif call == "launch":
            add1[1, 4](array, tensor, 4)
            expected += 1
        elif call == "share":
            array = gf.asarray(tensor)
        else:
            array.copy_to_device(tensor, ctx.stream() if call == "read on a stream" else None)
        assert np.asarray(array).tolist() == [expected] * 4


def test_its_current_stream_follows_our_queued_work(simulated, index, current, monkeypatch):
    monkeypatch.setattr(torch._C, "_from_dlpack", simulated.from_dlpack)
    ctx = gf.Context(f"cuda:{index}")
    array, ones = ctx.to_device(np.zeros(4, np.int32)), ctx.to_device(np.ones(4, np.int32))
    with simulated.next_work_late():
        array.copy_to_device(ones, ctx.stream())
        tensor = torch.from_dlpack(array)
        del array
        assert tensor.device.index == index and tensor.cpu().tolist() == [1] * 4


@pytest.mark.parametrize("view, way_out", [(lambda t: t.conj(), "resolve_conj"),
                                           (lambda t: t.conj().imag, "resolve_neg"),
                                           (lambda t: t.requires_grad_(), "detach")])
def test_what_the_memory_does_not_show_is_refused(simulated, index, view, way_out):
    ctx, tensor = gf.Context(f"cuda:{index}"), simulated.Tensor(view(torch.tensor([1 + 2j])), index)
    for call in ctx.to_device, ctx.to_device([0j]).copy_to_host, gf.asarray, gf.from_dlpack:
        with pytest.raises(BufferError, match=way_out):
            call(tensor)


def test_a_refusal_is_not_got_round_through_cudas_interface(simulated, monkeypatch):
    tensor = simulated.Tensor(torch.ones(3, dtype=torch.bfloat16), 1)
    assert_same(gf.asarray(tensor), np.ones(3, gf.bfloat16))
    monkeypatch.setattr(torch.cuda, "device", lambda _: simulated.device(0))
    with pytest.raises(BufferError, match="different CUDA device"):
        gf.asarray(tensor)

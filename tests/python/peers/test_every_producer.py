"""Producers, types, layouts and calls, crossed: each gives NumPy's value, or an error that is due."""

import functools
from typing import NamedTuple

import gpuferry as gf
import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from support import DRIVERS, LegacyDLPack, OnlyDLPack, OnlyInterface, assert_same, compiled, need

torch, jnp, pa, pd, cl, cl_array = map(need, ["torch", "jax.numpy", "pyarrow", "pandas", "pyopencl", "pyopencl.array"])

PLAIN = [np.dtype(name) for name in "? i1 u1 i2 i4 i8 f2 f4 f8 c8".split()]
BFLOAT16 = np.dtype(gf.bfloat16)
ALL = [*PLAIN, BFLOAT16, np.dtype(">f4"), np.dtype(">i2")]
LAYOUTS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[1:, ::2],
    "reversed": lambda x: x[::-1, ::-1],
    "row": lambda x: x[1],
    "column": lambda x: x[:, 1],
    "element": lambda x: x[1, 2, ...],
    "empty": lambda x: x[:0],
}
FORWARDS = [name for name in LAYOUTS if name != "reversed"]


class Made(NamedTuple):
    source: object
    read: object = None  # Gives the whole array as it is now. None if it cannot be written.
    refusal: object = None  # What every call must raise.


class Producer(NamedTuple):
    make: object
    dtypes: list = ALL
    layouts: list = list(LAYOUTS)
    shares: bool = True


@functools.cache
def queue():
    return cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))


def numpy_through(wrap):
    return lambda whole, view, _: Made(wrap(view(whole)), lambda: whole)


def ours_through(device, wrap):
    def make(whole, view, _):
        array = gf.Context(device).to_device(whole)
        return Made(wrap(view(array)), array.copy_to_host)

    return make


def with_its_type(array):
    interface = OnlyInterface(array)
    interface.dtype = array.dtype
    return interface


def tensor_of(values):
    if values.dtype == BFLOAT16:
        return torch.from_numpy(values.view("i2")).view(torch.bfloat16)
    return torch.from_numpy(values)


def on_simulated_gpu(index):
    def make(whole, view, simulated):
        tensor = simulated.Tensor(view(tensor_of(whole)), index)
        return Made(tensor, lambda: (tensor.cpu(), whole)[1])

    return make


def of_pyopencl(whole, view, _):
    array = cl_array.to_device(queue(), whole)
    return Made(view(array), array.get)


def masked(whole, view, _):
    return Made(np.ma.array(view(whole), mask=True), refusal=ValueError)


SOME = [name for name in LAYOUTS if name != "empty"]
REAL = [dtype for dtype in PLAIN if dtype.kind != "c"]
PRODUCERS = {
    "NumPy": Producer(numpy_through(lambda x: x)),
    "NumPy, nothing masked": Producer(numpy_through(lambda x: np.ma.array(x, mask=False))),
    "NumPy, masked": Producer(masked, layouts=SOME),
    "a list of rows or scalars": Producer(lambda whole, view, _: Made(list(view(whole))), [*PLAIN, BFLOAT16],
                                          [name for name in SOME if name != "element"]),
    "memoryview": Producer(numpy_through(memoryview), [dtype for dtype in ALL if dtype not in (BFLOAT16, "u1")]),
    "DLPack": Producer(numpy_through(OnlyDLPack), PLAIN),
    "legacy DLPack": Producer(numpy_through(LegacyDLPack), PLAIN),
    "PyTorch": Producer(numpy_through(tensor_of), [*PLAIN, BFLOAT16], FORWARDS),
    "PyTorch, conjugate": Producer(lambda whole, view, _: Made(tensor_of(view(whole)).conj(), refusal=BufferError),
                                   [np.dtype("c8")], FORWARDS),
    "PyTorch, negative": Producer(lambda whole, view, _: Made(tensor_of(view(whole))._neg_view(), refusal=BufferError),
                                  [np.dtype("f4"), BFLOAT16], FORWARDS),
    **{f"PyTorch on cuda:{index}": Producer(on_simulated_gpu(index), [*PLAIN, BFLOAT16], FORWARDS) for index in (0, 1)},
    "JAX": Producer(lambda whole, view, _: Made(jnp.array(view(whole))),
                    [dtype for dtype in (*PLAIN, BFLOAT16) if dtype not in ("i8", "f8")]),
    "Arrow": Producer(lambda whole, view, _: Made(pa.array(view(whole))), REAL, ["row", "column"], shares=False),
    "pandas": Producer(lambda whole, view, _: Made(pd.Series(view(whole))), PLAIN, ["row", "column"], shares=False),
    "PyOpenCL": Producer(of_pyopencl, PLAIN, [name for name in LAYOUTS if name != "element"]),
    "CUDA's interface": Producer(ours_through("cuda:0", with_its_type), [*PLAIN, BFLOAT16]),
    **{f"ours on {name}": Producer(ours_through(name, lambda x: x), [*PLAIN, BFLOAT16]) for name in DRIVERS},
}

COPY = """FERRY_KERNEL void copy(FERRY_GLOBAL float *dst, FERRY_GLOBAL const float *src, uint64_t n) {
  for (uint64_t i = 0; i < n; ++i) dst[i] = src[i];
}"""
copy_kernel = functools.cache(lambda ctx: compiled(ctx, COPY, "copy"))
WRITES = ["copy_to_host", "Buffer.copy_to_host", "kernel's output", "write through asarray"]
CALLS = ["to_device", "copy_to_device", "assignment", "Buffer.copy_from_device", "device_array_like", "asarray",
         "kernel's input", "==", *WRITES]


def converted(values, dtype):
    """All the values are small whole numbers."""
    return values.astype(np.complex128).real.astype(dtype)


def run(call, ctx, stream, source, seen, dtype):
    """Returns what a read gave and should have given, or for a write, None and what was written."""
    native = seen.dtype.newbyteorder("=")
    fresh = converted(np.arange(seen.size).reshape(seen.shape) % 5 + 1, native)
    if call == "to_device":
        return ctx.to_device(source, stream, dtype=dtype), converted(seen, dtype)
    if call in ("copy_to_device", "assignment"):
        array = ctx.device_array((2, *seen.shape), dtype)
        array.copy_to_device(source, stream) if call == "copy_to_device" else array.__setitem__(..., source)
        return array, np.stack([converted(seen, dtype)] * 2)
    if call == "Buffer.copy_from_device":
        buffer = ctx.alloc(seen.nbytes)
        buffer.copy_from_device(source, stream)
        return buffer.as_array(seen.shape, seen.dtype), seen
    if call == "device_array_like":
        array = ctx.device_array_like(source)
        array[...] = seen
        return array, seen
    if call == "==":
        return ctx.to_device(seen) == source, np.full(seen.shape, True)
    if call == "asarray":
        return gf.asarray(source), seen
    if call == "kernel's input":
        array = ctx.device_array(seen.shape, np.complex64 if native.kind == "c" else np.float32)
        copy_kernel(ctx)[1, 1, stream](gf.Out(array), source, array.nbytes // 4)
        return array, seen
    if call == "copy_to_host":
        ctx.to_device(converted(fresh, dtype)).copy_to_host(source, stream)
        return None, converted(converted(fresh, dtype), native)
    if call == "Buffer.copy_to_host":
        buffer = ctx.alloc(seen.nbytes)
        buffer.copy_from_device(fresh.astype(seen.dtype))
        buffer.copy_to_host(source, stream)
    elif call == "kernel's output":
        copy_kernel(ctx)[1, 1, stream](gf.Out(source), fresh.tobytes(), fresh.nbytes // 4)
    else:
        gf.asarray(source)[...] = fresh
    return None, fresh


def errors_due(call, made, producer, seen):
    """Those that the call must raise one of, and those that it may."""
    must, may = [], []
    if made.refusal and call != "device_array_like":
        must.append(made.refusal)
    elif made.refusal:
        may.append(made.refusal)
    if call in WRITES and not made.read:
        must += [gf.ReadOnlyError, TypeError, BufferError]
    if "asarray" in call and not producer.shares:
        may.append(BufferError)
    if call.startswith("kernel"):
        if seen.dtype.newbyteorder("=") not in ("f4", "c8"):
            must.append(gf.ArgumentTypeError)
        may.append(gf.ContextMismatchError)
    return must, may


@pytest.mark.parametrize("name", PRODUCERS)
@settings(max_examples=150, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_every_call_gives_numpys_value_or_a_clear_error(simulated, name, data):
    producer, call = PRODUCERS[name], data.draw(st.sampled_from(CALLS))
    types = producer.dtypes
    if call.startswith("kernel") and data.draw(st.booleans()):
        types = [dtype for dtype in types if dtype.newbyteorder("=") in ("f4", "c8")]
    assume(types and not (call == "write through asarray" and name.startswith("a list")))  # That gets a new array.
    own, other = data.draw(st.sampled_from(types)), data.draw(st.sampled_from([*PLAIN, BFLOAT16]))
    view = LAYOUTS[data.draw(st.sampled_from(producer.layouts))]
    ctx = gf.Context(data.draw(st.sampled_from(DRIVERS)))
    stream = ctx.stream() if data.draw(st.booleans()) else None

    expected = converted(np.arange(12).reshape(3, 4), own)
    made = producer.make(expected.copy(), view, simulated)
    must, may = errors_due(call, made, producer, view(expected))
    try:
        got, values = run(call, ctx, stream, made.source, view(expected), other)
    except (*must, *may) as error:
        assert len(str(error)) > 20
    else:
        assert not must
        if stream:
            stream.synchronize()
        if got is None:
            view(expected)[...] = values
        else:
            assert_same(got, values)
    if made.read:
        assert_same(made.read(), expected)

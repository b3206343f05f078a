"""Launches."""

import weakref

import gpuferry as gf
import numpy as np
import pytest
from support import OnlyDLPack, assert_same, compiled, held

X = np.arange(12, dtype=np.int32).reshape(3, 4)
N = np.uint64(12)


@pytest.fixture(scope="module")
def add1(ctx):
    return compiled(ctx)


def test_a_launch_is_ordered_with_copies(ctx, add1):
    first, second = ctx.stream(), ctx.stream()
    with held(first):
        x = ctx.to_device(X, first)
        y = ctx.device_array_like(x)
        add1[3, 4, second](gf.Out(y), gf.In(x), N)
        add1[(3, 1), (4, 1, 1), first, 0](y, y, N)
    assert_same(y, X + 2)
    assert add1.context == ctx and add1.max_threads >= 4


LAYOUTS = {
    "C order": lambda: np.zeros((3, 4), np.int32),
    "Fortran order": lambda: np.zeros((3, 4), np.int32, "F"),
    "sliced": lambda: np.zeros((6, 4), np.int32)[::-2],
    "big-endian": lambda: np.zeros((3, 4), ">i4"),
    "unaligned": lambda: np.ndarray((3, 4), np.int32, bytearray(49), 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_host_arrays_are_seen_in_c_order(ctx, add1, stream, layout):
    x, y = LAYOUTS[layout](), np.zeros_like(X)
    x[...] = X
    add1[1, 12, stream](gf.Out(y), gf.In(x), N)
    add1[1, 12, stream](x, gf.In(y), np.uint64(8))
    if stream:
        stream.synchronize()
    assert_same(x, np.where(X < 8, X + 2, X))


def test_views_buffers_and_other_objects_are_arguments(ctx, add1, stream):
    whole, buffer, out = ctx.to_device(np.zeros((4, 6), np.int32)), ctx.alloc(52), np.zeros(12, np.int32)
    add1[1, 12, stream](gf.Out(buffer[4:]), gf.In(X.tobytes()), N)
    add1[1, 12, stream](gf.Out(whole[:, ::2].T), gf.In(buffer[4:]), N)
    add1[1, 12, stream](OnlyDLPack(out), gf.In(whole[2:]), N)
    add1[1, 12, stream](whole[:0], gf.In(np.empty(0, np.int32)), np.uint64(0))
    ctx.synchronize()
    expected = np.zeros((4, 6), np.int32)
    expected[:, ::2] = X.T + 2
    assert_same(whole, expected)
    assert_same(out, expected[2:].ravel() + 1)


def test_host_arguments_live_until_the_launch_ends(ctx, add1):
    stream, x, y = ctx.stream(), X.copy(), ctx.device_array_like(X)
    reference = weakref.ref(x)
    with stream.auto_synchronize(), held(stream):
        add1[1, 12, stream](gf.Out(y), gf.In(x), N)
        del x
        assert reference() is not None
    assert reference() is None
    assert_same(y, X + 1)


def test_mistakes_are_refused(ctx, add1):
    y, frozen, foreign = ctx.to_device(X), np.broadcast_to(X, X.shape), gf.Context("host", private=True)
    for error, text, call in [
        (ValueError, "argument 0 is read-only", lambda: add1[1, 12](gf.Out(frozen), y, N)),
        (ValueError, "argument 1 is read-only.*In", lambda: add1[1, 12](y, frozen, N)),
        (ValueError, "read-only", lambda: add1[1, 12](gf.Out(gf.asarray(frozen, ctx)), y, N)),
        (TypeError, "NumPy scalar", lambda: add1[1, 12](y, y, 12)),
        (TypeError, "list", lambda: add1[1, 12]([0] * 12, y, N)),
        (TypeError, "Python objects", lambda: add1[1, 12](y, gf.In(X.astype(object)), N)),
        (gf.InvalidArgumentError, "3", lambda: add1[1, 12](y, y)),
        (gf.InvalidArgumentError, "8", lambda: add1[1, 12](y, y, np.uint32(12))),
        (gf.ContextMismatchError, "argument 1", lambda: add1[1, 12](y, foreign.to_device(X), N)),
        (gf.ContextMismatchError, "stream", lambda: add1[1, 12, foreign.stream()]),
        (TypeError, "blocks, threads", lambda: add1[1]),
        (ValueError, "blocks", lambda: add1[-1, 1]),
        (ValueError, "threads", lambda: add1[1, (1, 1, 1, 1)]),
        (gf.CompileError, "nonsense", lambda: ctx.kernel("FERRY_KERNEL void f(void) { nonsense; }", "f")),
        (ValueError, "kind", lambda: ctx.kernel("x", "f", kind="ptx")),
        (TypeError, "options", lambda: ctx.kernel("x", "f", options="-DA=1")),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert_same(y, X)


def test_options_and_failures(ctx):
    kernel = compiled(ctx, "FERRY_KERNEL void f(FERRY_GLOBAL int32_t *a) { ferry_fail(N); }", "f", options=["-DN=42"])
    array, stream = ctx.device_array(1, np.int32), ctx.stream()
    with pytest.raises(gf.KernelError, match="42"):
        kernel[1, 1](gf.Out(array))
    array[...] = 0
    kernel[1, 1, stream](gf.Out(array))
    for call in array.copy_to_host, stream.synchronize:
        with pytest.raises(gf.KernelError, match="42"):
            call()
    array[...] = 5
    assert array.copy_to_host().tolist() == [5]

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
        (ValueError, "argument 0 is read-only.*In", lambda: add1[1, 12](frozen, y, N)),
        (ValueError, "read-only", lambda: add1[1, 12](gf.Out(gf.asarray(frozen, ctx)), y, N)),
        (TypeError, "pointer", lambda: add1[1, 12](y, 12, 12)),
        (TypeError, "src.*const", lambda: add1[1, 12](y, gf.Out(y), 12)),
        (TypeError, "src.*float64", lambda: add1[1, 12](y, [1.5] * 12, 12)),
        (TypeError, "bare", lambda: add1[1, 12](y, y, gf.In(12))),
        (TypeError, "list", lambda: add1[1, 12]([0] * 12, y, N)),
        (TypeError, "Python objects", lambda: add1[1, 12](y, gf.In(X.astype(object)), N)),
        (gf.InvalidArgumentError, "3", lambda: add1[1, 12](y, y)),
        (gf.InvalidArgumentError, "uint64.*uint32|uint32.*uint64", lambda: add1[1, 12](y, y, np.uint32(12))),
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


def kernel_with(ctx, parameters, body=""):
    prelude = "typedef struct { float x, y; } Point;\n#define REAL float\ntypedef REAL real;\n"
    return compiled(ctx, f"{prelude}FERRY_KERNEL void f({parameters}) {{ {body} }}", "f")


def test_a_kernel_knows_its_parameters(ctx):
    kernel = kernel_with(ctx, "FERRY_GLOBAL real *y, FERRY_GLOBAL const Point *points, int16_t n")
    assert kernel.parameters == (gf.Parameter("y", np.dtype("f4"), True, False, 0),
                                 gf.Parameter("points", None, True, True, 0),
                                 gf.Parameter("n", np.dtype("i2"), False, False, 2))


ARRAY_TYPES = [*"? i1 u2 i2 f2 i4 f4 >f4 f8 c8 c16 f4,f4 f4,i4 M8[s]".split(), gf.bfloat16]
SUITED = {
    "real": ["f4", ">f4", "c8", "f4,f4"],
    "uint16_t": ["u2", "i2", "f2", gf.bfloat16],
    "int64_t": [],
    "uint8_t": ARRAY_TYPES,
    "void": ARRAY_TYPES,
    "Point": ARRAY_TYPES,
}


@pytest.mark.parametrize("pointee", SUITED)
def test_an_array_of_another_type_is_refused(host, pointee):
    kernel = kernel_with(host, f"FERRY_GLOBAL {pointee} *values")
    for dtype in ARRAY_TYPES:
        for array in np.zeros(4, dtype), host.device_array(4, dtype):
            if dtype in SUITED[pointee]:
                kernel[1, 1](array)
                continue
            with pytest.raises(TypeError, match="values") as caught:
                kernel[1, 1](array)
            assert str(array.dtype) in str(caught.value) and "view(" in str(caught.value)
    kernel[1, 1](host.alloc(16))
    kernel[1, 1](bytearray(16))


@pytest.mark.parametrize("c_type, dtype, fitting, others", [
    ("int8_t", "i1", [-128, 127, True], [128, -129, 2.0, 1j, np.int16(1)]),
    ("uint64_t", "u8", [0, 2**64 - 1, np.int64(5)], [-1, 2**64, 1.5, np.float64(1)]),
    ("real", "f4", [0.1, 3, -(2**24), float("inf"), 0.0],
     [2**24 + 1, 10**400, 1e39, 1e-60, 1j, np.float64(1), np.int32(1)]),
    ("double", "f8", [0.1, 2**53], [2**53 + 1, np.float32(1)]),
])
def test_a_number_is_taken_where_it_fits(ctx, c_type, dtype, fitting, others):
    kernel, out = kernel_with(ctx, f"FERRY_GLOBAL {c_type} *out, {c_type} value", "*out = value;"), np.zeros(1, dtype)
    for number in fitting:
        kernel[1, 1](out, number)
        assert out[0] == out.dtype.type(number)
    for number in others:
        with pytest.raises(TypeError, match="value"):
            kernel[1, 1](out, number)


def test_a_bare_array_for_a_pointer_to_const_is_only_read(ctx, add1):
    y, x, stream = ctx.device_array_like(X), ctx.to_device(X), ctx.stream()
    for source in np.broadcast_to(X, X.shape), list(X), X.tobytes():
        add1[1, 12](y, source, 12)
        assert_same(y, X + 1)
    with held(stream):
        add1[1, 12, stream](y, x, 12)
        assert_same(x, X)  # It would wait for a writer.


@pytest.mark.parametrize("on_device", [False, True])
def test_overlapping_arguments_are_one_piece_of_memory_or_refused(ctx, stream, on_device):
    add = kernel_with(ctx, "FERRY_GLOBAL int32_t *y, FERRY_GLOBAL int32_t *x",
                      "uint64_t i = ferry_global_id(0); y[i] += x[i];")
    array = ctx.to_device(np.ones(8, np.int32)) if on_device else np.ones(8, np.int32)
    add[1, 4, stream](array[::2], array[::2])
    add[1, 4, stream](array[1::2], array[::2])
    for first, second in (array[::2], array[:4]), (array[:4], gf.In(array[3::-1])), (array[:6:2], array[2::2]):
        with pytest.raises(ValueError, match="arguments 0 and 1 overlap"):
            add[1, 3, stream](first, second)
    if not on_device:
        add[1, 4, stream](gf.asarray(array, ctx)[::2], array[::2])
    ctx.synchronize()
    assert np.asarray(array).tolist() == [2 if on_device else 4, 3] * 4


def test_misaligned_arguments_work(ctx):
    twice = kernel_with(ctx, "FERRY_GLOBAL float *y", "*y *= 2;")
    of_point = kernel_with(ctx, "FERRY_GLOBAL Point *p", "p->x *= 2;")
    records = ctx.to_device(np.array([(1, 1.5, 0)], [("tag", "u1"), ("value", "f4"), ("other", "f4")]))
    twice[1, 1](records[:1]["value"])
    of_point[1, 1](records.view(np.uint8)[1:])
    of_point[1, 1](records.view(np.uint8)[1:].view("f4,f4"))
    buffer = ctx.alloc(9)
    buffer.copy_from_device(records)
    twice[1, 1](buffer[1:5])
    of_point[1, 1](buffer[1:])
    assert buffer.copy_to_host().view(records.dtype).tolist() == [(1, 48, 0)]

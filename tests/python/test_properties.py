"""Hypothesis, against NumPy."""

import gpuferry as gf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import DEVICES, assert_same

examples = settings(max_examples=300, deadline=None, derandomize=True, database=None, print_blob=True)

contexts = st.sampled_from([gf.Context(name) for name in DEVICES])
shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)
numbers = st.sampled_from("? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 >i4 >f8 g".split()).map(np.dtype)
dtypes = hnp.scalar_dtypes() | hnp.array_dtypes(allow_subarrays=True) | hnp.byte_string_dtypes()


@st.composite
def views(draw, shape):
    """A function that takes the same view of our array and of NumPy's."""
    key = draw(hnp.basic_indices(shape, allow_newaxis=True))
    key = key if isinstance(key, tuple) else (key,)
    key = key if ... in key else (*key, ...)
    axes = draw(st.permutations(range(np.empty(shape)[key].ndim)))
    return lambda array: array[key].transpose(axes)


@st.composite
def windows(draw, shape):
    """The shape of an array, and a function that takes a view of `shape` from it."""
    axes = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in shape]
    whole = [shape[axis] * abs(steps[axis]) for axis in axes]
    key = (*(slice(None, None, step) for step in steps), ...)
    return whole, lambda array: array.transpose([axes.index(axis) for axis in range(len(axes))])[key]


def counting(shape, dtype, start=0):
    return np.array((np.arange(int(np.prod(shape))).reshape(shape) + start) % 100, dtype)


@examples
@given(st.data(), contexts, hnp.arrays(dtypes, shapes), st.booleans())
def test_any_view_of_any_array_goes_there_and_back(data, ctx, array, queued):
    view, stream = data.draw(views(array.shape)), ctx.stream() if queued else None
    expected = view(array).astype(array.dtype.newbyteorder("="))
    for result in ctx.to_device(view(array), stream), view(ctx.to_device(array, stream)):
        got = result.copy_to_host()
        assert (got.shape, got.dtype, got.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())


@examples
@given(st.data(), shapes)
def test_views_have_numpys_layout(data, shape):
    expected = np.empty(shape, np.int16)
    array = gf.asarray(expected)
    for _ in range(2):
        view = data.draw(views(expected.shape))
        array, expected = view(array), view(expected)
    assert array.shape == expected.shape
    assert array.is_c_contiguous() == expected.flags.c_contiguous
    assert array.is_f_contiguous() == expected.flags.f_contiguous
    if expected.size:
        shared = np.from_dlpack(array)
        assert shared.ctypes.data == expected.ctypes.data
        assert all(n == 1 or a == b for n, a, b in zip(array.shape, shared.strides, expected.strides, strict=True))


@pytest.mark.filterwarnings("ignore:Casting complex values")
@examples
@given(st.data(), shapes, numbers, numbers, contexts | st.none(), contexts, st.booleans(), st.booleans())
def test_a_copy_is_numpys_copyto(data, shape, to_type, from_type, first, second, swap, queued):
    """None stands for a NumPy array."""
    to_ctx, from_ctx = (first, second) if swap else (second, first)
    rank = data.draw(st.integers(0, len(shape)))
    from_shape = [data.draw(st.sampled_from([n, n, 1])) for n in shape[len(shape) - rank :]]
    (to_whole, to_view), (from_whole, from_view) = data.draw(windows(shape)), data.draw(windows(from_shape))
    expected, source = counting(to_whole, to_type, 50), counting(from_whole, from_type)
    dst = to_ctx.to_device(expected) if to_ctx else expected.copy()
    src = from_ctx.to_device(source) if from_ctx else source
    stream = second.stream() if queued else None
    if to_ctx:
        to_view(dst).copy_to_device(from_view(src), stream)
    else:
        from_view(src).copy_to_host(to_view(dst), stream)
    second.synchronize()
    np.copyto(to_view(expected), from_view(source.real), casting="unsafe")
    assert_same(dst, expected)


@examples
@given(st.data(), st.lists(contexts, min_size=1, max_size=3))
def test_copies_on_many_streams_take_effect_in_order(data, chosen):
    expected = [np.arange(24) + 100 * index for index in range(len(chosen))]
    arrays = [ctx.to_device(start) for ctx, start in zip(chosen, expected, strict=True)]
    streams = [[None, ctx.stream(), ctx.stream()] for ctx in chosen]
    which = st.integers(0, len(chosen) - 1)
    for to, source, count in data.draw(st.lists(st.tuples(which, which, st.integers(1, 8)), max_size=8)):
        into, out_of = (
            slice(start, start + count * step, step)
            for start, step in (data.draw(st.tuples(st.integers(0, 8), st.integers(1, 2))) for _ in range(2))
        )
        stream = data.draw(st.sampled_from(streams[to] + streams[source]))
        arrays[to][into].copy_to_device(arrays[source][out_of], stream)
        expected[to][into] = expected[source][out_of].copy()
    for array, values in zip(arrays, expected, strict=True):
        assert_same(array, values)

"""Buffers and arrays that live in files, wherever others are taken."""

import copy
import errno
import math
import os
import pickle
import threading
import tracemalloc
from pathlib import Path

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, compiled, held, poisoned_array

MATRIX = np.arange(1200, dtype=np.int32).reshape(30, 40)


@pytest.fixture
def path(tmp_path):
    """The elements start at byte 1."""
    (tmp_path / "a file").write_bytes(b"!" + MATRIX.tobytes())
    return tmp_path / "a file"


def array_in(path, mode="r"):
    return gf.open_file(path, mode).as_array(MATRIX.shape, MATRIX.dtype, offset=1)


def test_modes_and_sizes(tmp_path, ctx, stream):
    path = tmp_path / "a"
    file = gf.open_file(path, "w", 4, context=ctx)
    file[1:].copy_from_device(ctx.to_device(b"abc"), stream)
    file[1:].flush(stream)
    ctx.synchronize()
    assert path.read_bytes() == b"\0abc" and (file.context, file.path, file.readonly) == (ctx, str(path), False)
    assert bytes(gf.open_file(os.fsencode(path), size=2).copy_to_host()) == b"\0a"
    assert len(gf.open_file(path, "r+", 2)) == 2 and bytes(gf.open_file(path, "r+", 5).copy_to_host()) == b"\0abc\0"
    pytest.raises(gf.ReadOnlyError, gf.open_file(path).copy_from_host, b"x")
    pytest.raises(gf.RangeError, gf.open_file, path, size=6)
    pytest.raises(FileNotFoundError, gf.open_file, tmp_path / "b", "r+", 1)
    pytest.raises(gf.InvalidArgumentError, ctx.alloc(1).flush)
    for mode, size in ("w", None), ("w", -1), ("w", 2**63), ("a", 1):
        pytest.raises(gf.InvalidArgumentError, gf.open_file, path, mode, size)
    assert path.read_bytes() == b"\0abc\0"
    assert bytes(gf.open_file(path, "w+", 2).copy_to_host()) == path.read_bytes() == b"\0\0"
    assert gf.open_file(path, "w", 0).copy_to_host().size == 0


def test_emptying_a_file_follows_the_reads_that_are_queued(path, ctx):
    stream, gate = ctx.stream(), threading.Event()
    stream.call(gate.wait)
    loaded = ctx.to_device(array_in(path), stream)
    threading.Timer(0.02, gate.set).start()
    gf.open_file(path, "w", 1)
    assert_same(loaded, MATRIX)


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[:, 25:], lambda a: a.T[::-3], lambda a: a[2, 3, ...]])
def test_a_view_is_read_and_written(path, ctx, stream, view):
    array, before = array_in(path, "r+"), ctx.stats().copied["file"]
    loaded = ctx.to_device(view(array), stream, dtype=np.float64)
    assert_same(loaded, view(MATRIX).astype(float))
    assert ctx.stats().copied["file"] - before == view(MATRIX).nbytes
    loaded.copy_to_device(-1, stream)
    view(array).copy_to_device(loaded, stream)
    view(expected := MATRIX.copy())[...] = -1
    assert_same(array_in(path), expected)
    assert path.read_bytes() == b"!" + expected.tobytes()


def test_indices_and_batches(path, ctx, stream):
    array, device, expected = array_in(path, "r+"), ctx.to_device(np.zeros((3, 40), np.int32)), MATRIX.copy()
    gf.copy_indexed(device, None, array, [7, 2, 7], stream=stream)
    gf.copy_batch([(array[0], device[1]), (array[1], device[0]), (device[2], array[0, ::-1])], stream)
    array[[5, 4], 1:3] = [8, 9]
    array[-1] = array[-2]
    expected[:2], expected[[5, 4], 1:3], expected[-1] = MATRIX[[2, 7]], [8, 9], MATRIX[-2]
    assert_same(array, expected)
    assert_same(device[2], MATRIX[2, ::-1])
    assert_same(array[:, [3, 1]], expected[:, [3, 1]])
    assert_same(device[0][array[5, 1:3]], MATRIX[7, 8:10])


def test_any_stream_serves_between_a_file_and_the_host(path, other):
    file, array, stream, rows = gf.open_file(path, "r+"), array_in(path, "r+"), other.stream(), np.zeros((2, 40), "i4")
    with held(stream):
        loaded = array[::2].copy_to_host(stream=stream)
        gf.copy_indexed(rows, None, array, [3, 1], stream=stream)
        array[0].copy_to_device(MATRIX[9].astype(">i2"), stream)
        gf.copy_batch([(array[1], MATRIX[8]), (array[2], MATRIX[7])], stream)
        file.flush(stream)
        pytest.raises(gf.ContextMismatchError, array[0].copy_to_device, array[1], stream)
    stream.synchronize()
    assert_same(loaded, MATRIX[::2])
    assert_same(rows, MATRIX[[3, 1]])
    assert_same(array[:3], MATRIX[[9, 8, 7]])


def test_copies_in_memory(path):
    array = array_in(path)
    for made in copy.copy(array), copy.deepcopy(array), pickle.loads(pickle.dumps(array)), array.to(array.context):
        assert made.path is None and not made.readonly
        assert_same(made, MATRIX)
    assert int(array[1, 1]) == 41 and 7 in array and gf.asarray(array).path == str(path)
    assert_same(np.asarray(array, ">f4"), MATRIX.astype("f4"))
    assert_same(np.from_dlpack(array.T), MATRIX.T)
    assert repr(array) == f"<DeviceArray shape=(30, 40), dtype=int32 in {str(path)!r}, read-only>"
    assert repr(gf.open_file(path)) == f"<Buffer of 4801 bytes in {str(path)!r}>"


def test_what_needs_memory_is_refused(path, ctx):
    file = gf.open_file(path, "r+", context=ctx)
    array, out = file.as_array(8, np.int32), ctx.device_array(8, np.int32)
    pytest.raises(gf.UnsupportedError, getattr, array, "native").match("file")
    pytest.raises(gf.InvalidArgumentError, array.share)
    pytest.raises(ValueError, array.__array__, copy=False).match("a file")
    pytest.raises(BufferError, array.__dlpack__).match("copy=True")
    pytest.raises(BufferError, array_in(path).__dlpack__, copy=False).match("a file")
    assert array.__dlpack__(copy=True) and not hasattr(array, "__cuda_array_interface__")
    for argument in array, array[::2], file:
        pytest.raises(gf.UnsupportedError, compiled(ctx)[1, 4], out, argument, 4).match("argument 1.*a file.*to_device")
        pytest.raises(gf.UnsupportedError, ctx.stream().native_work, argument).match("a file")


def test_a_file_that_shrinks_is_an_os_error(path, ctx, stream):
    array = array_in(path)
    os.truncate(path, 100)
    with pytest.raises(OSError, match="a file") as caught:
        ctx.to_device(array, stream)
        stream.synchronize()
    assert isinstance(caught.value, gf.FileError) and caught.value.filename == os.path.realpath(path)
    assert_same(ctx.to_device(array[0, :9], stream), MATRIX[0, :9])


def test_a_file_error_has_the_systems_number():
    message = f'could not write 1 byte at offset 0 of "/a "b"/c": {os.strerror(errno.ENOSPC)}'
    error = gf.FileError(message)
    assert (str(error), error.errno, error.filename) == (message, errno.ENOSPC, '/a "b"/c')


def test_a_flush_fails_while_the_bytes_are_poisoned(path, ctx):
    file, stream = gf.open_file(path, "r+"), ctx.stream()
    file.copy_from_device(poisoned_array(ctx, stream), stream)
    pytest.raises(gf.KernelError, file.flush)
    pytest.raises(gf.KernelError, stream.synchronize)
    file[16:].flush()
    file.copy_from_host(bytes(16))
    file.flush()


def test_a_file_is_open_once_and_for_as_long_as_an_array_or_its_work_needs_it(tmp_path, host):
    def descriptors():
        return sum(str(tmp_path) in os.path.realpath(each) for each in os.scandir("/proc/self/fd"))

    gf.save_safetensors(tmp_path / "a", {str(number): MATRIX for number in range(50)})
    tensors, stream = list(gf.open_safetensors(tmp_path / "a").values()), host.stream()
    assert descriptors() == 1
    del tensors[1:]
    assert_same(tensors.pop(), MATRIX)
    assert descriptors() == 0
    with held(stream):
        loaded = gf.open_safetensors(tmp_path / "a")["7"].copy_to_host(stream=stream)
        os.remove(tmp_path / "a")
    stream.synchronize()
    assert_same(loaded, MATRIX)


def bytes_read():
    """By this process, from any file."""
    if not os.path.exists("/proc/self/io"):
        pytest.skip("the kernel does not count what a process reads")
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("shape", [(20000, 100), (100, 20000), (60, 130, 250)])
def test_a_transpose_between_files_reads_the_source_about_once(tmp_path, shape):
    values = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    np.save(tmp_path / "a.npy", values)
    before = bytes_read()
    gf.save_npy(tmp_path / "b.npy", gf.open_npy(tmp_path / "a.npy").T[::-1])
    assert bytes_read() - before < 5 * values.nbytes
    assert_same(np.load(tmp_path / "b.npy"), values.T[::-1])


def test_picking_columns_of_a_tall_array_reads_its_file_about_once(tmp_path, ctx):
    values = np.arange(40000 * 50, dtype=np.int32).reshape(40000, 50)
    picked = np.random.default_rng(1).permutation(50)[:45].tolist()
    np.save(tmp_path / "a.npy", values)
    size = 4 * 40000 * 45
    for result in ctx.device_array((40000, 45), np.int32), gf.open_file(tmp_path / "b", "w", size).as_array(
            (40000, 45), np.int32):
        for _ in range(2):  # The first time, a compiler may read files of its own.
            before = bytes_read()
            gf.copy_indexed(result, None, gf.open_npy(tmp_path / "a.npy"), picked, axis=1)
        assert bytes_read() - before < 2 * values.nbytes
        assert_same(result.copy_to_host(), values[:, picked])


@pytest.mark.parametrize("shape", [(3, 2_000_000), (6001, 1000)])
def test_a_big_endian_file_is_converted_a_slice_at_a_time(tmp_path, shape):
    values = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    np.save(tmp_path / "a.npy", values.astype(">i4"))
    result = np.empty(shape, np.float64)
    back = gf.open_file(tmp_path / "b", "w", values.nbytes).as_array(shape, ">i4")
    tracemalloc.start()
    try:
        gf.open_npy(tmp_path / "a.npy")[::-1].copy_to_host(result)
        back.copy_to_device(result[::-1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes
    assert np.array_equal(result, values[::-1]) and (tmp_path / "b").read_bytes() == values.astype(">i4").tobytes()

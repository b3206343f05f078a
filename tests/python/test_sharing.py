"""Arrays in other processes: pickled by value, and shared."""

import copy
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
from pathlib import Path

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, run_python


def shareable(ctx, values):
    if ctx.device.driver != "opencl":
        return ctx.to_device(values, shareable=True)
    array = ctx.alloc(values.nbytes, pinned=True, shareable=True).as_array(values.shape, values.dtype)
    array[...] = values
    return array


def negate(shared):
    array = shared.open()
    seen = array.copy_to_host()
    array[...] = -seen
    return seen, array.context.device.name


def double(array):
    return array.context.to_device(array.copy_to_host() * 2)


def offer_and_wait(connection):
    shared = gf.Context("host").to_device(np.arange(5), shareable=True).share()
    connection.send(shared)
    connection.recv()


@pytest.fixture(scope="module", params=["spawn", "forkserver"])
def pool(request):
    with multiprocessing.get_context(request.param).Pool(1) as workers:
        yield workers


def in_worker(pool, function, *arguments):
    return pool.apply_async(function, arguments).get(120)


@pytest.mark.parametrize("key", [..., np.s_[::-1, 1::2], np.s_[2, 3], np.s_[1:1]], ids=str)
def test_a_worker_reads_and_writes_the_same_memory(ctx, pool, key):
    values = np.arange(20, dtype=np.int16).reshape(4, 5)
    array = shareable(ctx, values)
    seen, device = in_worker(pool, negate, array[key].share())
    np.testing.assert_array_equal(seen, values[key], strict=True)
    assert device == ("host" if ctx.device.driver == "opencl" else ctx.device.name)
    values[key] *= -1
    np.testing.assert_array_equal(array.copy_to_host(), values)


def test_sharing_follows_queued_writes_and_sends_no_elements(ctx, pool):
    array, stream = shareable(ctx, np.zeros(1 << 18, np.float32)), ctx.stream()
    array.copy_to_device(np.float32(3), stream)
    shared = array.share()
    assert len(pickle.dumps(shared)) < 1000
    assert (in_worker(pool, negate, shared)[0] == 3).all()
    assert (np.asarray(shared) == -3).all()


def test_it_is_valid_while_the_exporter_holds_it_or_the_array(ctx, pool):
    shared = shareable(ctx, np.arange(3)).share()
    sent = pickle.loads(pickle.dumps(shared))
    assert in_worker(pool, negate, sent)[0].tolist() == [0, 1, 2]
    del shared
    with pytest.raises(gf.InvalidArgumentError, match="stale"):
        in_worker(pool, negate, sent)


def test_an_array_goes_through_multiprocessing_by_value(ctx, pool):
    array = ctx.to_device([1, 2, 3])
    result = in_worker(pool, double, array)
    assert result.context == ctx and result.copy_to_host().tolist() == [2, 4, 6]


def test_host_memory_outlives_its_exporter():
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    exporter = spawn.Process(target=offer_and_wait, args=(theirs,), daemon=True)
    exporter.start()
    theirs.close()
    shared = ours.recv()
    array = shared.open()
    os.kill(exporter.pid, signal.SIGKILL)
    exporter.join()
    assert np.from_dlpack(array).tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(gf.InvalidArgumentError, match="stale"):
        shared.open()


def test_a_forked_child_opens_host_memory_and_unpickles_on_the_host(ctx):
    run_python("""
        import os, pickle, warnings, gpuferry as gf
        array = gf.Context("host").to_device([1, 2], shareable=True)
        shared, pickled = array.share(), pickle.dumps(gf.Context().to_device([5, 6]))
        warnings.simplefilter("ignore")
        if os.fork() == 0:
            shared.open()[:] = pickle.loads(pickled)
            os._exit(0)
        assert os.wait()[1] == 0 and array.copy_to_host().tolist() == [5, 6]
    """, FERRY_DEVICE=ctx.device.name)


def test_every_way_to_allocate_takes_shareable(host, ctx):
    like = np.zeros((2, 3), np.float32, order="F")
    for array in host.device_array((2, 3), shareable=True), host.device_array_like(like, shareable=True):
        opened = array.share().open(ctx)
        opened[...] = 7
        assert opened.context == ctx and opened.strides == array.strides and (array.copy_to_host() == 7).all()


def test_mistakes_are_explained(ctx, host):
    with pytest.raises(gf.InvalidArgumentError, match="shareable=True"):
        ctx.to_device([1]).share()
    shared = shareable(ctx, np.arange(4)).share()
    if ctx.device.driver == "opencl":
        with pytest.raises(gf.UnsupportedError, match="pinned=True, shareable=True"):
            ctx.device_array(4, shareable=True)
    elif ctx != host:
        with pytest.raises(gf.ContextMismatchError, match="but got host"):
            shared.open(host)
    for ticket in shared.ticket[:-1], shared.ticket[::-1]:
        with pytest.raises(gf.InvalidArgumentError, match="damaged"):
            gf.SharedArray(ticket, shared.dtype, shared.shape, shared.strides).open()
    with pytest.raises(gf.RangeError):
        gf.SharedArray(shared.ticket, shared.dtype, (5,), shared.strides).open()


@pytest.mark.parametrize(
    "values",
    [
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.array(3 + 4j),
        np.empty((0, 2), np.uint8),
        np.array([(1, 2.5)], "i2,f8"),
        np.array(["2020-02-29"], "M8[D]"),
        np.array([1.5], gf.bfloat16),
        np.array([(0x3F80,)], [("bfloat16", "u2")]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_a_pickle_holds_the_elements(ctx, values):
    array = ctx.to_device(values)
    for protocol in 2, pickle.HIGHEST_PROTOCOL:
        back = pickle.loads(pickle.dumps(array, protocol))
        assert back.context == ctx and back.is_f_contiguous() == array.is_f_contiguous()
        np.testing.assert_array_equal(back.copy_to_host(), values, strict=True)


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickles_of_version_1_open_whole(protocol):
    """The release ebb44aa wrote these, when gf.bfloat16 was a record of one integer."""
    arrays = pickle.loads((Path(__file__).parent / f"pickles/version_1_protocol_{protocol}.pickle").read_bytes())
    grid = np.arange(6).reshape(2, 3) - 2.5
    record = [("w", gf.bfloat16), ("n", "i4"), ("v", gf.bfloat16, (2,))]
    expected = {
        "float32": grid.astype("f4"),
        **dict.fromkeys(["bfloat16", "bfloat16, Fortran order", "bfloat16 of ml_dtypes"], grid.astype(gf.bfloat16)),
        "bfloat16, no dimensions": np.array(1.5, gf.bfloat16),
        "bfloat16, empty": np.empty((0, 2), gf.bfloat16),
        "records": np.array([(1.5, 7, (0.5, 3)), (-2, 8, (4, -0.25))], record),
        "dates": np.array(["2024-02-29", "NaT"], "M8[D]"),
        "text": np.array(["a", "bc"]),
    }
    assert arrays.keys() == expected.keys() and arrays["bfloat16, Fortran order"].is_f_contiguous()
    for name, array in arrays.items():
        assert_same(array, expected[name])


def test_pickles_and_copies_of_a_view_are_independent_of_it(other):
    array = other.to_device(np.arange(100_000))
    view = array[::-25_000]
    pickled, copies = pickle.dumps(view), [copy.copy(view), copy.deepcopy([view])[0]]
    array[...] = 0
    assert len(pickled) < 1000 and all(each.context == other for each in copies)
    for each in *copies, pickle.loads(pickled):
        assert each.copy_to_host().tolist() == [99_999, 74_999, 49_999, 24_999]


def test_an_array_of_a_missing_device_is_unpickled_on_the_host(host):
    restore, (elements, _) = host.to_device([1, 2]).__reduce__()
    with pytest.warns(RuntimeWarning, match="cuda:99"):
        array = restore(elements, "cuda:99")
    assert array.context == host and array.copy_to_host().tolist() == [1, 2]


def test_the_manuals_example_runs(tmp_path):
    page = (Path(__file__).resolve().parents[2] / "docs/sharing.md").read_text()
    (tmp_path / "example.py").write_text(re.search(r"(?ms)^```python\n(.*?)^```$", page)[1])
    subprocess.run([sys.executable, tmp_path / "example.py"], check=True, timeout=120)

"""What a save holds, when it takes effect, and what it does to the path."""

import os
import stat
import threading
import weakref

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, held, poisoned_array, run_python

MATRIX = np.arange(600, dtype=np.float32).reshape(20, 30)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tensors_may_be_anywhere_and_in_any_layout(ctx, other, stream):
    gf.save_safetensors("a", {"old": MATRIX})
    old, here, there = gf.open_safetensors("a")["old"], ctx.to_device(MATRIX), other.to_device(MATRIX)
    swapped = [MATRIX.astype(">f8"), (MATRIX + 2j).astype(">c8")]
    views = [lambda a: a, lambda a: a.T, lambda a: a[::-2, 3:9], lambda a: a[4, 5, ...], lambda a: a[:0]]
    tensors, expected = {}, {}
    for number, source in enumerate([old, here, there, MATRIX, *swapped, ctx._wrap(swapped[0])]):
        for kind, view in enumerate(views):
            tensors[f"{number}.{kind}"], expected[f"{number}.{kind}"] = view(source), view(np.asarray(source))
    plain = {"list": [1.5, 2], "number": 3, "broadcast": np.broadcast_to(np.int16(4), (3, 5)), "odd": MATRIX[0, :3] > 0}
    before = ctx.stats().copied["file"]
    gf.save_safetensors("a", {**tensors, **plain, "bytes": b"xyz"}, stream)
    saved = gf.open_safetensors("a")
    assert list(saved) == [*tensors, *plain, "bytes"] and saved.metadata == {}
    for name, values in {**expected, **plain, "bytes": np.uint8(list(b"xyz"))}.items():
        assert_same(saved[name], values)
    assert_same(old, MATRIX)
    ctx.synchronize()
    assert ctx.stats().copied["file"] - before >= os.path.getsize("a") and os.listdir() == ["a"]


def test_a_queued_save_holds_the_values_as_of_the_call(ctx):
    stream, second = ctx.stream(), ctx.stream()
    device, host, dropped = ctx.device_array(5, int), np.zeros(5, int), np.full(5, 1)
    watch = weakref.ref(dropped)
    with held(stream):
        device.copy_to_device(1, stream)
        device.copy_to_host(host, second)
        gf.save_safetensors("a", {"device": device, "host": host, "dropped": dropped}, stream)
        del dropped
        device.copy_to_device(2, second)
        device.copy_to_host(host, second)
        assert os.listdir() == [] and watch() is not None
    ctx.synchronize()
    assert all((tensor == 1).all() for tensor in gf.open_safetensors("a").values())
    assert (host == 2).all() and watch() is None


@pytest.mark.parametrize("queued", [False, True])
def test_a_poisoned_array_leaves_the_old_file(ctx, queued):
    gf.save_npy("a", [1])
    kernels, stream = ctx.stream(), ctx.stream()
    bad = poisoned_array(ctx, kernels)
    if queued:
        gf.save_safetensors("a", {"good": MATRIX, "bad": bad}, stream)
    with pytest.raises(gf.KernelError, match='^could not save "a".*$'):
        stream.synchronize() if queued else gf.save_npy("a", bad)
    stream.synchronize()
    pytest.raises(gf.KernelError, kernels.synchronize)
    ctx.synchronize()
    assert os.listdir() == ["a"] and np.load("a").tolist() == [1]


def test_a_source_that_has_shrunk_fails_the_save():
    gf.save_npy("a", MATRIX)
    source = gf.open_npy("a")
    os.truncate("a", 200)
    pytest.raises(gf.FileError, gf.save_npy, "b", source).match('could not save "b".*/a"')
    assert os.listdir() == ["a"]


def test_saves_of_one_file_take_effect_in_call_order_however_it_is_spelt(ctx):
    os.mkdir("folder")
    os.symlink("folder", "alias")
    os.symlink("folder/a", "link")
    first, second = ctx.stream(), ctx.stream()
    with held(first):
        gf.save_npy("link", 1, first)
        gf.save_npy(os.path.abspath("alias/../folder/./a"), 2, second)
        second.synchronize()
        gf.save_npy(b"alias/a", 3)
        assert np.load("link") == 3
    first.synchronize()
    assert np.load("link") == 3 and os.listdir("folder") == ["a"] and os.path.islink("link")


@pytest.mark.parametrize("opened", ["shard", "link", "index.json"])
def test_an_open_follows_earlier_saves_and_not_later_ones(ctx, opened):
    os.symlink("shard", "link")
    with open("index.json", "w") as index:
        index.write('{"weight_map": {"w": "shard"}}')
    stream, gate = ctx.stream(), threading.Event()
    stream.call(gate.wait)
    gf.save_safetensors("shard", {"w": 1}, stream)
    gf.save_npy("unrelated", 0)
    assert gf.open_npy("unrelated") == 0
    threading.Timer(0.02, gate.set).start()
    weights = gf.open_safetensors(opened)
    gf.save_safetensors("shard", {"w": 2})
    assert weights["w"] == 1 and gf.open_safetensors(opened)["w"] == 2


def test_a_host_function_may_queue_a_save_but_not_wait_for_one(host):
    stream = host.stream()

    def work():
        gf.save_npy("a", 1, stream)
        for wait in lambda: gf.save_npy("b", 1), lambda: gf.open_npy("a"), stream.synchronize:
            pytest.raises(gf.InvalidArgumentError, wait)

    stream.call(work)
    stream.synchronize()
    stream.synchronize()
    assert os.listdir() == ["a"]


def test_saves_behind_a_held_stream_open_nothing_and_keep_their_folder(host):
    stream, descriptors = host.stream(), len(os.listdir("/proc/self/fd"))
    os.mkdir("elsewhere")
    with held(stream):
        for step in range(50):
            gf.save_npy(str(step), step, stream)
        assert len(os.listdir("/proc/self/fd")) <= descriptors
        os.chdir("elsewhere")
    stream.synchronize()
    assert [int(np.load(f"../{step}")) for step in range(50)] == list(range(50))


def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode():
    name, umask = "é" * 127, os.umask(0o027)
    try:
        gf.save_npy(name, 1)
        assert stat.S_IMODE(os.stat(name).st_mode) == 0o640
        os.chmod(name, 0o606)
        gf.save_npy(name, 2)
    finally:
        os.umask(umask)
    assert stat.S_IMODE(os.stat(name).st_mode) == 0o606 and np.load(name) == 2 and os.listdir() == [name]


def test_a_path_that_cannot_be_saved_to_is_refused_in_the_call(host):
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    for path, kind in [("no/a", FileNotFoundError), ("no/../a", FileNotFoundError), ("a/", FileNotFoundError),
                       ("", FileNotFoundError), (".", IsADirectoryError), ("pipe", gf.InvalidArgumentError),
                       ("pipe/a", NotADirectoryError), ("loop", OSError), ("a" * 256, OSError)]:
        assert repr(path) in str(pytest.raises(kind, gf.save_npy, path, 1, host.stream()).value)
    assert sorted(os.listdir()) == ["loop", "pipe"]


@pytest.mark.parametrize("tensors, options, kind, cause", [
    ([1], {}, TypeError, "must map"),
    ({1: 1}, {}, TypeError, "must be a string"),
    ({"__metadata__": 1}, {}, ValueError, "__metadata__"),
    ({"w": 1}, {"metadata": {"step": 7}}, TypeError, "strings to strings"),
    ({"w": 1}, {"stream": 0}, TypeError, "Stream"),
    ({"w": None}, {}, TypeError, r"tensors\['w'\]"),
    ({"w": np.ma.array([1], mask=True)}, {}, ValueError, r"tensors\['w'\].*missing"),
    *(({"w": np.zeros(1, kind)}, {}, TypeError, r"tensors\['w'\].*type") for kind in ["c16", "U1", "O", "i4,i4", "g"]),
])
def test_what_safetensors_cannot_hold_is_refused(tensors, options, kind, cause):
    pytest.raises(kind, gf.save_safetensors, "a", tensors, **options).match(cause)
    assert os.listdir() == []


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2", "float8_e4m3fn", [("x", gf.bfloat16, 2)], object])
def test_what_npy_cannot_hold_is_refused(dtype):
    pytest.raises(TypeError, gf.save_npy, "a", np.zeros(2, dtype)).match("cannot name|Python objects")
    assert os.listdir() == []


def test_a_save_copies_no_array_whole():
    run_python("""
        import gpuferry as gf, numpy as np
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        row = np.arange(1024, dtype=np.float32)
        gf.save_npy("a", row)
        before = peak()
        gf.save_npy("a", np.broadcast_to(row, (16384, 1024)))
        gf.save_safetensors("a", {"w": gf.open_npy("a")})
        assert peak() - before < 32 << 20 and (gf.open_safetensors("a")["w"][-1] == row).all()
    """, FERRY_STAGING_BYTES="8M")

"""Saves on a disk that is slow or fails, and in a process that ends. Each case is a process of its own."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import DRIVERS, missing, run_python

START = """
import concurrent.futures, ctypes, errno, os, pickle, resource, signal, threading, time
import gpuferry as gf, numpy as np, pytest
disk = ctypes.CDLL(None)
def variable(name):
    return ctypes.c_int.in_dll(disk, name)
def fail(step):
    (ctypes.c_char * 16).in_dll(disk, "failing").value = step.encode()
def until(condition):
    while not condition():
        time.sleep(0.001)
def untouched():
    return os.listdir() == ["a.npy"] and np.load("a.npy").tolist() == [1]
ctx = gf.Context(os.environ["DEVICE"])
stream, gate, new = ctx.stream(), threading.Event(), ctx.to_device(np.full(1000, 2))
"""


@pytest.fixture(scope="module")
def preloaded(tmp_path_factory):
    if not (compiler := shutil.which("cc")):
        missing("there is no C compiler")
    library = tmp_path_factory.mktemp("faults") / "disk_faults.so"
    subprocess.run([compiler, "-shared", "-fPIC", Path(__file__).with_name("disk_faults.c"), "-o", library, "-ldl"],
                   check=True)
    return f"{os.environ.get('LD_PRELOAD', '')} {library}"


@pytest.fixture
def run(preloaded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", [1])

    def run(code, status=0, device="host", before=""):
        return run_python(before + START + textwrap.dedent(code), status, DEVICE=device, LD_PRELOAD=preloaded).stderr

    return run


def saved():
    assert os.listdir() == ["a.npy"]
    return np.unique(np.load("a.npy")).tolist()


@pytest.mark.parametrize("device", DRIVERS)
def test_each_step_that_fails_is_raised_once_and_leaves_only_the_old_file(run, device):
    assert "" == run("""
        variable("failure").value = errno.ENOSPC
        for named in 0, 1:
            variable("no_tmpfile").value = named
            for step in ["create", "extend", "header", "write", "flush", "rename"] + ["link"] * (not named):
                for sync in stream.synchronize, ctx.synchronize, None:
                    fail(step)
                    if sync:
                        gf.save_npy("a.npy", new, stream)
                        event = stream.record()
                    with pytest.raises(gf.FileError, match='save "a.npy".*No space') as caught:
                        sync() if sync else gf.save_npy("a.npy", new)
                    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
                        assert (error.errno, error.filename) == (errno.ENOSPC, "a.npy")
                        assert len(str(error).splitlines()) == 1, error
                    if sync:
                        pytest.raises(OSError, event.synchronize)
                    stream.synchronize(), ctx.synchronize(), stream.record().synchronize()
                    assert untouched(), step
        until(lambda: not any(os.getcwd() in os.path.realpath(fd) for fd in os.scandir("/proc/self/fd")))
        fail("")
        gf.save_npy("a.npy", new)
    """, device=device)
    assert saved() == [2]


def test_the_file_is_flushed_before_the_rename_and_the_folder_after(run):
    run("""
        fail("directory")
        pytest.raises(OSError, gf.save_npy, "a.npy", new).match("the new file is in place")
        assert (ctypes.c_char * 64).in_dll(disk, "steps").value == b"frd"
    """)
    assert saved() == [2]


def test_another_threads_sync_of_the_context_does_not_hide_a_failure_from_the_caller(run):
    run("""
        fail("flush")
        gf.save_npy("a.npy", new, stream)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            assert isinstance(pool.submit(ctx.synchronize).exception(), gf.FileError)
            pool.submit(ctx.synchronize).result()
        pytest.raises(gf.FileError, stream.synchronize)
        ctx.synchronize()
    """)


def test_a_buffers_flush_reaches_the_disk_from_any_stream(run):
    run("""
        fail("sync")
        file = gf.open_file("a.npy", "r+")
        for each in stream, gf.Context("host", private=True).stream():
            file.copy_from_host(file.copy_to_host())
            file.flush(each)
            assert pytest.raises(gf.FileError, each.synchronize).value.errno == errno.EIO
        assert (ctypes.c_char * 64).in_dll(disk, "steps").value == b"ss"
    """)


def test_a_sync_names_every_save_that_failed(run):
    run("""
        fail("flush")
        stream.call(lambda: 1 / 0)
        for name in "bc":
            gf.save_npy(name, new, stream)
        pytest.raises(gf.HostFunctionError, stream.synchronize).match('ZeroDivision.*\\n.*"b".*\\n.*"c"')
        stream.synchronize()
    """)


@pytest.mark.parametrize("device", DRIVERS)
def test_later_work_goes_on_during_the_flush_and_the_hosts_waits_do_not(run, device):
    run("""
        variable("hold_flushes").value = 1
        before = stream.record()
        gf.save_npy("a.npy", new, stream)
        after = stream.record()
        new.copy_to_device(3, stream)
        stream.call(gate.set)
        gate.wait()
        before.synchronize()
        assert (new == 3).all() and untouched() and not after.query() and stream.pending
        for wait in stream.synchronize, after.synchronize:
            pytest.raises(TimeoutError, wait, 0.02)
        threading.Timer(0.05, lambda: setattr(variable("hold_flushes"), "value", 0)).start()
        ctx.synchronize()
        assert np.load("a.npy")[0] == 2 and after.query() and not stream.pending
    """, device=device)


def test_many_saves_behind_a_slow_disk_need_few_descriptors_and_threads(run):
    run("""
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        variable("hold_flushes").value = 1
        threads = len(os.listdir("/proc/self/task"))
        for step in range(200):
            gf.save_npy("a.npy", step, stream)
        until(lambda: variable("held_flushes").value >= 16)
        assert len(os.listdir("/proc/self/task")) < threads + 40
        variable("hold_flushes").value = 0
        stream.synchronize()
    """)
    assert saved() == [199]


def test_a_caller_with_a_stream_for_each_save_waits_for_a_slow_disk(run):
    run("""
        variable("hold_flushes").value = 1
        def save_all():
            for step in range(200):
                gf.save_npy("a.npy", step, ctx.stream())
                time.sleep(0.001 * variable("hold_flushes").value)
        caller = threading.Thread(target=save_all)
        caller.start()
        caller.join(0.5)
        assert caller.is_alive() and len(os.listdir("/proc/self/task")) < 150 + os.cpu_count()
        variable("hold_flushes").value = 0
        caller.join()
        ctx.synchronize()
    """)
    assert saved() == [199]


def test_a_kill_leaves_only_the_old_file(run):
    run("""
        variable("hold_flushes").value = 1
        gf.save_npy("a.npy", new, stream)
        until(lambda: variable("held_flushes").value)
        os.kill(os.getpid(), signal.SIGKILL)
    """, status=-signal.SIGKILL)
    assert saved() == [1]


def test_ctrl_c_cancels_a_save_without_a_stream(run):
    run("""
        variable("hold_flushes").value = 1
        def interrupt():
            until(lambda: variable("held_flushes").value)
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        pytest.raises(KeyboardInterrupt, gf.save_npy, "a.npy", new)
        variable("hold_flushes").value = 0
    """)
    assert saved() == [1]


LATER = """
timer = threading.Timer(0.1, gate.set)
timer.daemon = True
timer.start()
stream.call(gate.wait)
gf._exit._PATIENCE = 100
"""


@pytest.mark.parametrize("device", DRIVERS)
@pytest.mark.parametrize("write", [
    "gf.save_npy('a.npy', new, stream)",
    "file = gf.open_file('a.npy', 'r+'); file[-8:].copy_from_device(new[0], stream)",
    "gf.open_file('a.npy', 'r+')[-8:].copy_from_device(new[0], stream)",
])
def test_exit_finishes_what_is_queued(run, device, write):
    assert run(LATER + write + "\ndel stream, ctx, new", device=device) == ""
    assert saved() == [2]


def test_an_exit_handler_that_runs_after_ours_can_save(run):
    assert run("", before="import atexit; atexit.register(lambda: gf.save_npy('a.npy', new, stream))") == ""
    assert saved() == [2]


def test_an_exit_handler_that_first_imports_us_can_save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-c", textwrap.dedent("""
        import atexit, numpy as np
        def save():
            import gpuferry as gf
            gf.save_npy("a.npy", np.full(1 << 22, 2), gf.Context("host").stream())
        atexit.register(save)
    """)], check=True, timeout=120)
    assert saved() == [2]


def test_exit_does_not_wait_for_what_a_daemon_thread_goes_on_saving(run):
    run("""
        signal.alarm(100)
        def keep_saving():
            while True:
                gf.save_npy("a.npy", new, stream)
                gate.set()
                until(lambda: stream.pending < 8)
        threading.Thread(target=keep_saving, daemon=True).start()
        gate.wait()
    """)
    assert saved() == [2]


def test_exit_waits_for_a_slow_disk_but_not_for_a_host_function(run):
    errors = run("""
        gf._exit._PATIENCE = 0.1
        variable("hold_flushes").value = 1
        gf.save_npy("a.npy", new, stream)
        stream.call(threading.Event().wait)
        gf.save_npy("a.npy", 3, stream)
        until(lambda: variable("held_flushes").value)
        timer = threading.Timer(0.5, lambda: setattr(variable("hold_flushes"), "value", 0))
        timer.daemon = True
        timer.start()
    """)
    assert errors.count("abandoning") == 1 and saved() == [2]


def test_exit_tells_of_a_failure_that_no_sync_reported(run):
    errors = run("fail('flush'); gf.save_npy('a.npy', new, stream)")
    assert errors.count('could not save "a.npy"') == 1 and saved() == [1]


def test_a_forked_child_neither_waits_for_its_parents_save_nor_uses_its_files(run):
    run("""
        old = gf.open_npy("a.npy")
        stream.call(gate.wait)
        gf.save_npy("a.npy", new, stream)
        if os.fork() == 0:
            signal.alarm(60)
            pytest.raises(gf.ForkedError, old.copy_to_host)
            pytest.raises(gf.ForkedError, stream.synchronize)
            gf.save_npy("a.npy", [gf.open_npy("a.npy")[0], 5])
            raise SystemExit
        assert os.wait()[1] == 0 and np.load("a.npy").tolist() == [1, 5]
        gate.set()
        stream.synchronize()
    """)
    assert saved() == [2]

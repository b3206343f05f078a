"""Ctrl-C, exit and fork, each in a Python of its own."""

import numpy as np
import pytest
from support import DRIVERS, run_python

START = """
import os, signal, sys, threading
import numpy as np, gpuferry as gf
ctx = gf.Context(os.environ["DEVICE"])
gf._exit._PATIENCE = 0.2
stream, gate = ctx.stream(), threading.Event()
array = ctx.to_device(np.zeros(1 << 16))
"""


@pytest.mark.parametrize("device", DRIVERS)
def test_ctrl_c_ends_every_wait(device):
    code = """
stream.call(gate.wait)
array.copy_to_device(1, stream)
out = array.copy_to_host(stream=stream)
event = stream.record()
waits = [stream.synchronize, event.synchronize, ctx.synchronize, array.copy_to_host, array[::2].copy_to_host,
         lambda: array.copy_to_device(2), lambda: ctx.to_device(out), lambda: array.to(gf.Context("host"))]

# With no forced switches, the other thread gets the GIL only when a wait gives it up.
sys.setswitchinterval(1000)
go = threading.Lock()
go.acquire()
def interrupt():
    for _ in waits:
        go.acquire()
        os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt).start()
for wait in waits:
    try:
        go.release()
        wait()
    except KeyboardInterrupt:
        print("interrupted")
gate.set()
ctx.synchronize()
print(np.unique(array))
"""
    assert run_python(START + code, DEVICE=device).stdout == "interrupted\n" * 8 + "[1.]\n"


ENDINGS = {
    "held": """
stream.call(gate.wait)
for _ in range(20):
    ctx.to_device(np.ones(1 << 16), stream).copy_to_host(stream=stream)
    stream.call(lambda: print("entered"))
""",
    "running": """
for _ in range(300):
    ctx.to_device(np.ones(1 << 16)[::-1], stream).copy_to_host(stream=stream)
    stream.call(lambda: None)
""",
    "released during exit": """
stream.call(gate.wait)
stream.call(lambda: print("entered"))
array.copy_to_host(stream=stream)
del array
""",
    "daemons": """
def forever(call):
    threading.Thread(target=lambda: [call() for _ in iter(int, 1)], daemon=True).start()
stream.call(gate.wait)
forever(stream.synchronize)
forever(ctx.synchronize)
other = ctx.stream()
forever(lambda: (ctx.to_device(np.ones(100), other), other.call(lambda: None), other.synchronize()))
shared, capsule = gf.asarray(np.ones(3)), array.__dlpack__()
ctx.to_device(np.ones(1 << 20))
""",
}
# It is registered before gpuferry is imported, so it runs after gpuferry has seen the exit begin.
LATE = """
import atexit, contextlib
@atexit.register
def late():
    gate.set()
    with contextlib.suppress(gf.DeviceLostError):
        stream.synchronize()
"""


@pytest.mark.parametrize("device", DRIVERS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_exit_with_work_queued_is_clean(device, ending):
    before = LATE if ending == "released during exit" else ""
    result = run_python(before + START + ENDINGS[ending] + "sys.exit(3)", status=3, DEVICE=device)
    assert result.stdout == ""
    if ending == "daemons":
        assert "Fatal" not in result.stderr
    else:
        assert len(result.stderr.splitlines()) == result.stderr.count("abandoning") == (ending != "running")


@pytest.mark.parametrize("device", DRIVERS)
@pytest.mark.parametrize("write", ["array.copy_to_host(file, stream)", "array.copy_to_host(gf.asarray(file), stream)"])
def test_exit_finishes_a_queued_write_to_a_file(device, write, tmp_path):
    code = f"""
gf._exit._PATIENCE = 100
array[:] = 7
file = np.memmap(os.environ["FILE"], float, "w+", shape=array.shape)
stream.call(gate.wait)
{write}
del file
timer = threading.Timer(0.2, gate.set)
timer.daemon = True
timer.start()
"""
    assert run_python(START + code, DEVICE=device, FILE=str(tmp_path / "file")).stderr == ""
    assert np.unique(np.fromfile(tmp_path / "file")).tolist() == [7]


WRITE_FILE = """
import atexit, multiprocessing, os
import numpy as np
def write():
    import gpuferry as gf
    ctx, file = gf.Context("host"), np.memmap(os.environ["FILE"], np.uint8, "w+", shape=1 << 26)
    stream = ctx.stream()
    for value in range(1, 8):
        ctx.to_device(np.uint8(value)).copy_to_host(file, stream)
"""


@pytest.mark.parametrize("ending", [
    "atexit.register(write); import gpuferry",
    "import gpuferry; multiprocessing.get_context('fork').Process(target=write).start()",
    "multiprocessing.get_context('fork').Process(target=write).start()",
])
def test_so_does_a_forked_child_or_a_later_exit_handler(ending, tmp_path):
    assert run_python(WRITE_FILE + ending, FILE=str(tmp_path / "file")).stderr == ""
    assert (np.fromfile(tmp_path / "file", np.uint8) == 7).all()


def test_an_exception_that_no_sync_has_raised_is_printed_at_exit():
    code = "stream.call(lambda: 1 / 0)\nwhile stream.pending: pass"
    assert "ZeroDivisionError" in run_python(START + code, DEVICE="host").stderr


def test_a_forked_child_cannot_use_the_parents_objects_but_can_make_its_own():
    code = """
stream.call(gate.wait)
array.copy_to_device(np.ones(1 << 16), stream)
if os.fork() == 0:
    for call in array.copy_to_host, stream.synchronize, ctx.synchronize:
        try:
            call()
        except gf.ForkedError:
            print("refused")
    print(gf.Context("host").to_device([1, 2])[::-1].copy_to_host())
    sys.exit()
assert os.wait()[1] == 0
gate.set()
print(np.unique(array))
"""
    assert run_python(START + code, DEVICE="host").stdout == "refused\n" * 3 + "[2 1]\n[1.]\n"

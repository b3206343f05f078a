"""Who hears of a failure, and how long the memory that it left unwritten stays poisoned."""

import contextlib
import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import gpuferry as gf
import numpy as np
import pytest
from support import assert_same, drain, failing_kernel, held, poisoned_array

WRITES = {
    "copy": lambda ctx, out, stream: poisoned_array(ctx, stream).copy_to_host(out, stream),
    "strided copy": lambda ctx, out, stream: poisoned_array(ctx, stream).copy_to_host(out[::-1], stream),
    "launch": lambda ctx, out, stream: failing_kernel(ctx)[1, 1, stream](gf.Out(out)),
    "dropped view": lambda ctx, out, stream: failing_kernel(ctx)[1, 1, stream](gf.Out(gf.asarray(out, ctx))),
}
REPORTS = {
    "stream": lambda stream: stream.synchronize(),
    "event": lambda stream: stream.record().synchronize(),
    "query": lambda stream: stream.record().query(),
    "context": lambda stream: stream.context.synchronize(),
}


@pytest.fixture
def own(ctx):
    """A context whose unreported failures reach no other test."""
    return gf.Context(ctx.device.name, private=True)


def fail_to_write(ctx, out, stream, write="copy"):
    """It returns once the library has let go of `out`."""
    marker = np.zeros(1)
    reference = weakref.ref(marker)
    WRITES[write](ctx, out, stream)
    ctx.to_device(marker, stream)
    del marker
    while reference() is not None:
        drain(stream)


def assert_poisoned(ctx, array):
    for _ in range(2):  # Reading it is no cure.
        with pytest.raises(gf.KernelError):
            ctx.to_device(array)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("report", REPORTS)
def test_a_host_array_is_poisoned_until_its_failure_is_reported(own, write, report):
    stream, out = own.stream(), np.full(4, -1, np.int32)
    fail_to_write(own, out, stream, write)
    assert_poisoned(own, out)
    with pytest.raises(gf.KernelError):
        own.to_device(out, stream).copy_to_host()
    with pytest.raises(gf.KernelError):
        REPORTS[report](stream)
    assert_same(own.to_device(out), np.full(4, -1, np.int32))


def test_a_wait_that_reports_nothing_leaves_the_poison(own):
    stream, out = own.stream(), np.zeros(4, np.int32)
    earlier = stream.record(timing=True)
    fail_to_write(own, out, stream)
    later = stream.record(timing=True)
    earlier.elapsed_time(later)
    assert "finished" in repr(later) and earlier.query()
    own.stream().synchronize()

    def refused():
        with contextlib.suppress(gf.InvalidArgumentError):
            stream.synchronize()

    with own.stream().auto_synchronize() as other:
        other.call(refused)
    assert_poisoned(own, out)


@pytest.mark.parametrize("ending", ["sync", "overwrite", "queued overwrite", "close"])
def test_a_poisoned_array_lives_as_long_as_its_poison(ctx, ending):
    own, memory = gf.Context(ctx.device.name, private=True), np.zeros(4, np.int32)
    stream, out = own.stream(), memory[:]
    reference = weakref.ref(out)
    fail_to_write(own, out, stream)
    del out
    gc.collect()
    assert reference() is not None
    if ending == "sync":
        with pytest.raises(gf.KernelError):
            stream.synchronize()
    elif ending == "close":
        del own, stream
    else:
        own.to_device(np.zeros(4, np.int32)).copy_to_host(memory, stream if ending == "queued overwrite" else None)
    deadline = time.monotonic() + 60
    while reference() is not None:
        assert time.monotonic() < deadline
        time.sleep(0.001)
    assert_same(ctx.to_device(memory), np.zeros(4, np.int32))


def test_an_array_that_was_written_is_dropped_despite_an_earlier_failure(own):
    stream, out, dropped = own.stream(), np.zeros(4, np.int32), threading.Event()
    poisoned_array(own, stream)
    weakref.finalize(out, dropped.set)
    own.to_device(np.ones(4, np.int32)).copy_to_host(out, stream)
    del out
    while not dropped.wait(0.01):  # Python runs pending calls between its own instructions.
        pass


def test_a_failed_bracket_poisons_a_dropped_view():
    host, out = gf.Context("host", private=True), np.zeros(4)
    stream = host.stream()
    with contextlib.suppress(KeyError), stream.native_work(gf.Out(gf.asarray(out, host))):
        raise KeyError
    for call in lambda: host.to_device(out), stream.synchronize:
        with pytest.raises(gf.InternalError):
            call()
    assert_same(host.to_device(out), np.zeros(4))


def test_a_blocking_call_that_fails_leaves_no_poison(own):
    out = np.zeros(4, np.int32)
    with pytest.raises(gf.KernelError):
        failing_kernel(own)[1, 1](gf.Out(out))
    assert_same(own.to_device(out), np.zeros(4, np.int32))


def test_a_failure_that_the_context_has_reported_is_not_reported_again(own):
    streams = [own.stream(), own.stream()]
    for stream in *streams, own.default_stream:
        poisoned_array(own, stream)
    with pytest.raises(gf.KernelError):
        own.synchronize()
    for stream in *streams, own.default_stream:
        stream.record().synchronize()
        stream.synchronize()
    own.synchronize()


def test_another_threads_sync_does_not_take_a_streams_failure(own):
    stream = own.stream()
    poisoned_array(own, stream)
    with ThreadPoolExecutor() as pool, pytest.raises(gf.KernelError):
        pool.submit(own.synchronize).result()
    with pytest.raises(gf.KernelError):
        stream.synchronize()
    stream.synchronize()


def test_a_blocking_launch_gets_its_failure_while_another_thread_syncs(own):
    kernel, done, out = failing_kernel(own), threading.Event(), np.zeros(4, np.int32)

    def sync():
        while not done.is_set():
            with contextlib.suppress(gf.KernelError):
                own.synchronize()

    with ThreadPoolExecutor() as pool:
        pool.submit(sync)
        try:
            for _ in range(200):
                with pytest.raises(gf.KernelError):
                    kernel[1, 1](gf.Out(out))
        finally:
            done.set()


def test_a_host_function_may_not_wait_for_an_event(host):
    stream, other = host.stream(), host.stream()
    with held(other):
        stream.call(other.record().synchronize)
        with pytest.raises(gf.HostFunctionError, match="inside a host function"):
            stream.synchronize()

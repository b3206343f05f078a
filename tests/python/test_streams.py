"""Streams, events, and the lives of objects that queued work uses."""

import contextlib
import functools
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import gpuferry as gf
import numpy as np
import pytest
from support import OnlyDLPack, assert_same, compiled, held


def test_a_call_with_a_stream_is_queued_and_one_without_waits_only_for_its_bytes(ctx):
    stream, out = ctx.stream(), np.zeros(4, np.int64)
    with held(stream), held(ctx.default_stream):
        array = ctx.to_device(np.arange(4), stream)
        array.copy_to_host(out, stream)
        event = stream.record()
        assert_same(ctx.to_device(np.arange(8)[::2])[::-1], [6, 4, 2, 0])
        assert stream.pending == 3 and not event.query() and not out.any()
        for waitable in stream, event:
            with pytest.raises(TimeoutError, match="0.01 s"):
                waitable.synchronize(timeout=0.01)
    event.synchronize()
    assert event.query() and stream.pending == 0 and out.tolist() == [0, 1, 2, 3]


def test_a_host_array_is_ordered_across_streams_and_with_blocking_calls(ctx, other):
    first, second, middle = ctx.stream(), other.stream(), np.zeros(100, np.int64)
    source = ctx.to_device(np.arange(100))
    with ThreadPoolExecutor() as pool, held(first):
        source.copy_to_host(middle, first)
        queued, blocking = other.to_device(middle[::2], second), pool.submit(other.to_device, middle)
        with pytest.raises(gf.WaitTimeoutError):
            second.synchronize(timeout=0.01)
    assert_same(queued, np.arange(0, 100, 2))
    assert_same(blocking.result(), np.arange(100))


def test_a_stream_waits_for_an_event_of_any_context(ctx, other):
    first, second, order = ctx.stream(), other.stream(), []
    with held(first):
        first.call(lambda: order.append(1))
        second.wait(first.record())
        second.call(lambda: order.append(2))
        with pytest.raises(gf.WaitTimeoutError):
            second.synchronize(timeout=0.01)
    second.synchronize()
    assert order == [1, 2]


def test_events_take_the_time(ctx):
    stream, array = ctx.stream(), ctx.device_array(1 << 18)
    start = stream.record(timing=True)
    array.copy_to_device(ctx.device_array_like(array), stream)
    end = stream.record(timing=True)
    assert start.elapsed_time(end) > 0 == end.elapsed_time(start)
    with pytest.raises(ValueError, match="TIMING"):
        start.elapsed_time(stream.record())
    with pytest.raises(gf.ContextMismatchError):
        start.elapsed_time(gf.Context("host", private=True).stream().record(timing=True))
    with pytest.raises(ValueError, match="timeout"):
        stream.synchronize(-1)


def test_auto_synchronize_waits_after_an_exception_too(host):
    stream, gate, done = host.stream(), threading.Event(), []
    with pytest.raises(ZeroDivisionError), stream.auto_synchronize():
        stream.call(lambda: done.append(gate.wait()))
        gate.set()
        raise ZeroDivisionError
    assert done == [True]


@pytest.mark.parametrize("wait", ["stream", "event", "context"])
def test_objects_live_until_their_work_ends_and_no_longer(ctx, wait):
    stream, source, out = ctx.stream(), np.arange(1 << 18), np.empty(1 << 18, np.int64)
    references = [weakref.ref(source), weakref.ref(out)]
    with held(stream):
        array = ctx.to_device(source[::-1], stream)
        array.copy_to_host(out, stream)
        del source, out
        gc.collect()
        ctx.stream().synchronize()
        assert all(reference() is not None for reference in references)
    {"stream": stream, "event": stream.record(), "context": ctx}[wait].synchronize()
    assert all(reference() is None for reference in references)
    assert_same(array, np.arange(1 << 18)[::-1])


def test_objects_are_dropped_even_if_nobody_waits(ctx):
    stream, source, dropped = ctx.stream(), np.arange(100), threading.Event()
    weakref.finalize(source, dropped.set)
    with held(stream):
        ctx.to_device(OnlyDLPack(source), stream)
        del source
        assert not dropped.is_set()
    del stream
    while not dropped.wait(0.01):  # Python runs pending calls between its own instructions.
        pass


def test_a_buffer_cannot_be_resized_while_it_is_in_use(ctx):
    stream, data = ctx.stream(), bytearray(b"abc")
    with stream.auto_synchronize(), held(stream):
        ctx.to_device(data, stream)
        with pytest.raises(BufferError):
            data.clear()
    data.clear()


def test_refused_and_finished_calls_keep_no_reference(ctx):
    source, array = np.arange(10), ctx.device_array(5, np.int64)
    before = sys.getrefcount(source)
    for stream in None, ctx.stream():
        with pytest.raises(ValueError):
            array.copy_to_device(source, stream)
        array.copy_to_device(source[::2], stream)
    ctx.synchronize()
    assert sys.getrefcount(source) == before


@pytest.mark.parametrize("wait", ["stream", "event", "context", "copy"])
def test_the_gil_is_released_while_waiting(ctx, wait):
    """The host function needs it, and this thread is never made to give it up."""
    stream, array = ctx.stream(), ctx.device_array(1)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        with held(stream):
            array.copy_to_device(5, stream)
            event = stream.record()
        {"stream": stream.synchronize, "event": event.synchronize, "context": ctx.synchronize}.get(
            wait, array.copy_to_host
        )()
    finally:
        sys.setswitchinterval(interval)
    assert event.query()


def test_a_host_function_may_not_wait(ctx):
    stream, array = ctx.stream(), ctx.device_array(1)
    for function in stream.synchronize, ctx.synchronize, array.copy_to_host:
        stream.call(function)
        with pytest.raises(gf.HostFunctionError, match="inside a host function") as caught:
            stream.synchronize()
        assert isinstance(caught.value.__cause__, gf.InvalidArgumentError)
    stream.synchronize()


def test_a_host_functions_exception_comes_back_as_the_cause(ctx, monkeypatch):
    stream, first, second, unraisable = ctx.stream(), KeyError("first"), KeyError("second"), []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: unraisable.append(report.exc_value))

    def throw(exception):
        raise exception

    for last_wait in stream.synchronize, ctx.synchronize:
        stream.call(functools.partial(throw, first))
        stream.call(functools.partial(throw, second))
        for wait in stream.record().synchronize, last_wait:
            with pytest.raises(gf.HostFunctionError, match="first") as caught:
                wait()
            assert caught.value.__cause__ is first
    assert unraisable == [second] * 2


def test_an_exception_that_was_seen_keeps_no_array(host):
    def fail_with(array):
        return lambda: array.size / 0

    stream, array = host.stream(), host.device_array(1)
    reference = weakref.ref(array)
    stream.call(fail_with(array))
    with contextlib.suppress(gf.HostFunctionError):
        stream.record().synchronize()
    del array
    gc.collect()
    assert reference() is None
    with pytest.raises(gf.HostFunctionError) as caught:
        stream.synchronize()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("dropped_first", [False, True])
def test_an_exception_on_a_dropped_stream_keeps_no_array(dropped_first):
    def divide(array):
        return array.size / 0

    host = gf.Context("host", private=True)
    stream, array, gate = host.stream(), host.device_array(1), threading.Event()
    reference, ran = weakref.ref(array), threading.Event()
    stream.call(gate.wait)
    stream.call(functools.partial(divide, array))
    stream.call(ran.set)
    del array
    if dropped_first:
        del stream
    gate.set()
    ran.wait()
    stream = None
    gc.collect()
    assert reference() is None
    with pytest.raises(gf.HostFunctionError) as caught:
        host.synchronize()
    assert isinstance(caught.value.__cause__, ZeroDivisionError) and "in divide" in caught.value.__cause__.__notes__[0]


def test_a_generator_is_refused(host):
    stream = host.stream()
    stream.call(lambda: (yield))
    with pytest.raises(gf.HostFunctionError, match="generator"):
        stream.synchronize()


def test_wrappers_are_called_as_they_ask_and_coroutines_are_refused(host):
    stream, seen = host.stream(), []

    def note(value):
        seen.append(value)

    async def never_runs():
        pass

    stream.call(functools.wraps(note)(lambda: note(5)))
    stream.call(functools.wraps(note)(lambda *arguments: note(*arguments)))
    stream.call(never_runs)
    with pytest.raises(gf.HostFunctionError, match="async"):
        stream.synchronize()
    assert seen == [5, None]


def test_a_host_function_that_asks_is_told_of_a_failure(ctx):
    stream, told = ctx.stream(), []
    failing = compiled(ctx, "FERRY_KERNEL void f(void) { ferry_fail(42); }", "f")
    stream.call(told.append)
    failing[1, 1, stream]()
    stream.call(lambda error: told.append(error))
    stream.call(lambda default=0: told.append(default))
    with pytest.raises(gf.KernelError):
        stream.synchronize()
    assert told[::2] == [None, 0] and isinstance(told[1], gf.KernelError) and "42" in str(told[1])


def test_native_work_is_ordered_like_a_kernel(host):
    stream, array = host.stream(), host.to_device([1, 2])
    view = array.__array__(copy=False)
    with stream.native_work(gf.Out(array)):
        later = host.to_device(array, host.stream())
        view[:] = 3, 4
    assert_same(later, [3, 4])

    with pytest.raises(KeyError), stream.native_work(array):
        raise KeyError
    for poisoned in array.copy_to_host, stream.synchronize:
        with pytest.raises(gf.InternalError):
            poisoned()
    with pytest.raises(TypeError, match="argument 0"), stream.native_work(view):
        pass


def test_threads_share_a_context(ctx):
    shared = ctx.stream()

    def work(seed):
        for step in range(40):
            expected = np.arange(64) + seed * step
            array = ctx.to_device(expected.copy()[::-1], shared if step % 2 else None)
            shared.synchronize()
            assert_same(array[::-1], expected)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))

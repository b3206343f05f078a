"""Finishing queued writes to host memory, such as a mapped file, while the interpreter and the vendors still run."""

import atexit
import collections
import multiprocessing.util
import os
import sys
import time

from . import _host_functions
from ._core import Context, Event, _writable_host_arrays
from ._errors import Error, ForkedError, WaitTimeoutError, report_unseen

_PATIENCE = 5.0  # Seconds.
_abandoned = False
_messages: collections.deque[Event | None] = collections.deque()


def register() -> None:
    atexit.register(finish_writes)
    os.register_at_fork(after_in_child=_host_functions.running_since.clear)

    # A child that multiprocessing forks leaves by os._exit(), and runs only these finalizers.
    def register_in_child(_: object) -> None:
        multiprocessing.util.Finalize(None, finish_writes, exitpriority=100)

    multiprocessing.util.register_after_fork(finish_writes, register_in_child)
    if multiprocessing.parent_process():
        register_in_child(None)


def note_message(end: Event | None) -> None:
    """Another process can hold a message, and all behind it, for ever. None is one whose end is not known."""
    while _messages and _messages[0] and not _messages[0]._pending:
        _messages.popleft()
    _messages.append(end)


def finish_writes() -> None:
    """Work that one host function or message has held for too long is abandoned."""
    global _abandoned
    start = time.monotonic()
    try:
        for event in [] if _abandoned else _unfinished_writes():
            while not _finishes_soon(event):
                holders = list(_host_functions.running_since.values())
                holders += [start for end in list(_messages) if not end or end._pending]
                if time.monotonic() - max(start, min(holders, default=float("inf"))) >= _PATIENCE:
                    print(f"gpuferry: abandoning queued writes to host memory at exit: a host function or a message "
                          f"has held them for {_PATIENCE:g} s", file=sys.stderr)
                    _abandoned = True
                    return
    except ForkedError:  # The work is the parent's.
        pass
    finally:
        report_unseen()


def _unfinished_writes() -> list[Event]:
    events = [Context("host")._wrap(array)._record_writes() for array in _writable_host_arrays()]
    return [event for event in events if event._pending]


def _finishes_soon(event: Event) -> bool:
    try:
        event.synchronize(0.05)
    except WaitTimeoutError:
        return False
    except Error as error:
        print(f"gpuferry: a queued write to host memory failed at exit: {error}", file=sys.stderr)
    return True

"""An exception for each of the library's statuses."""

from __future__ import annotations

import errno
import itertools
import os
import re
import traceback
import weakref
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from ._core import Context


class Error(Exception):
    """Any failure that gpuferry reports. Each kind is also one of Python's own exceptions."""

    status: ClassVar[int]
    """The FERRY_ERR_ value."""


class InvalidArgumentError(Error, ValueError):
    """An argument makes no sense, or a call would wait where it may not."""

    status = 1


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """A kernel's argument is not of its parameter's type, or is a number that does not fit in that."""


class FileFormatError(InvalidArgumentError):
    """A file is damaged, or is not of the format that was asked for. The message names it, and the cause."""


class RangeError(Error, ValueError):
    """Something does not fit in the memory that is to hold it."""

    status = 2


class ContextMismatchError(Error, ValueError):
    """An object is of the context `got`, where one of `expect` is needed.

    Both are None if the object is another library's, or if the exception has been pickled.
    """

    status = 3

    def __init__(self, message: str, expect: Context | None = None, got: Context | None = None) -> None:
        super().__init__(message)
        self.expect = expect
        self.got = got

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class ReadOnlyError(Error, ValueError):
    """A read-only array was to be written."""

    status = 4


class OutOfMemoryError(Error, MemoryError):
    """Device or host memory has run out."""

    status = 5


class NoDeviceError(Error, RuntimeError):
    """There is no such device. The message says why, and lists those there are."""

    status = 6


class UnsupportedError(Error, NotImplementedError):
    """The request is well formed, but cannot be done here."""

    status = 7


class CompileError(Error, RuntimeError):
    """A kernel did not compile. The message holds the compiler's log."""

    status = 8


class DriverError(Error, RuntimeError):
    """A vendor's call failed."""

    status = 9


class DeviceLostError(Error, RuntimeError):
    """The context is unusable. The message says whether a new one will do, or only a new process."""

    status = 10


class WaitTimeoutError(Error, TimeoutError):
    """The work has not finished yet."""

    status = 11


class ForkedError(Error, RuntimeError):
    """The object or its driver belongs to the parent process."""

    status = 12


class InternalError(Error, RuntimeError):
    """A fault in gpuferry, or an exception in Stream.native_work()."""

    status = 13


class KernelError(Error, RuntimeError):
    """A kernel called ferry_fail(). The message holds its code."""

    status = 14


class FileError(Error, OSError):
    """A file could not be read, written or flushed. `filename` and `errno` are set where the message has them."""

    status = 15

    def __init__(self, message: str) -> None:
        super().__init__(message)
        first = message.partition("\n")[0]  # Each further line is about another save.
        if path := re.search(r'"(.+?)"(?=$|[:, ])', first):
            self.filename = path[1]
        for number in errno.errorcode:
            if first.endswith(": " + os.strerror(number)):
                self.errno, self.strerror = number, os.strerror(number)

    def __str__(self) -> str:
        return str(self.args[0])


_KINDS = {kind.status: kind for kind in Error.__subclasses__()}


class HostFunctionError(Error, RuntimeError):
    """A function of Stream.call() raised the exception that is this one's __cause__."""

    status = InternalError.status


class _Raised:
    """A host function's exception. One that nobody was shown goes to sys.unraisablehook in the end."""

    def __init__(self, exception: BaseException) -> None:
        self.exception, self.shown = exception, False
        self.stream: weakref.ref[object] | None = None

    def __del__(self) -> None:
        if not self.shown:
            raise self.exception


# Only a message passes through the library, so that carries the exception's key.
_raised: dict[int, _Raised] = {}
_keys = itertools.count()
_KEYED = re.compile(r"\[exception (\d+)\] (.*)", re.DOTALL)
_MOST_RAISED = 1024


def message_for(exception: BaseException, text: str, stream: weakref.ref[object]) -> str:
    """A message from which for_status() makes a HostFunctionError. `stream` is where the function was queued."""
    key = next(_keys)
    raised = _raised[key] = _Raised(exception)
    if (alive := stream()) is None:
        _drop_frames(key)
    else:
        raised.stream = weakref.ref(alive, lambda _: _drop_frames(key))
    _raised.pop(key - _MOST_RAISED, None)
    return f"[exception {key}] {text}"


def name_place(error: BaseException, place: str) -> None:
    """Starts the message with the part of the call that it is about, such as "pairs[3]"."""
    if error.args and isinstance(error.args[0], str):
        error.args = (f"{place}: {error.args[0]}", *error.args[1:])


def report_unseen() -> None:
    _raised.clear()


def _drop_frames(key: int) -> None:
    """The sync that would end the entry may never come, and a traceback keeps the function's arrays alive."""
    if (raised := _raised.get(key)) and (exception := raised.exception).__traceback__:
        lines = "".join(traceback.format_exception(exception))
        vars(exception).setdefault("__notes__", []).append(lines)  # Python prints these with the exception.
        for each in exception.__cause__, exception:
            if each is not None:
                each.__traceback__ = each.__context__ = None


def for_status(status: int, message: str, last_time: bool = False, for_caller: bool = True) -> Error:
    """`last_time`: a sync reports the failure, which it does once. `for_caller`: no host function is told of it."""
    keyed = _KEYED.search(message) if status == HostFunctionError.status else None
    if not keyed:
        return _KINDS.get(status, InternalError)(message)
    error, key = HostFunctionError(keyed[2]), int(keyed[1])
    if raised := _raised.pop(key, None) if last_time else _raised.get(key):
        error.__cause__, raised.shown = raised.exception, True
        if for_caller and not last_time:
            weakref.finalize(error, _drop_frames, key)
    return error

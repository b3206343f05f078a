"""An exception for each of the library's statuses."""

from __future__ import annotations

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
    """A fault in gpuferry, or an exception in Stream.call() or Stream.native_work()."""

    status = 13


class KernelError(Error, RuntimeError):
    """A kernel called ferry_fail(). The message holds its code."""

    status = 14


_KINDS = {kind.status: kind for kind in Error.__subclasses__()}


def for_status(status: int, message: str) -> Error:
    return _KINDS.get(status, InternalError)(message)

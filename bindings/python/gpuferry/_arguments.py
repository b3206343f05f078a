"""What work does with its arrays."""

from typing import ClassVar, TypeVar

import numpy as np

from ._core import Buffer, Context, DeviceArray
from ._errors import ContextMismatchError, ReadOnlyError, UnsupportedError
from ._types import HostArray

_Array = TypeVar("_Array", bound=DeviceArray | Buffer | HostArray)


class Argument:
    __slots__ = ("array",)
    access: ClassVar[int]

    def __init__(self, array: object) -> None:
        self.array = array

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.array!r})"


class InOut(Argument):
    """An array that is read and written. A bare array means the same, except for a pointer to const."""

    __slots__ = ()
    access = 0


class In(Argument):
    """An array that is only read, so other readers need not wait."""

    __slots__ = ()
    access = 1


class Out(Argument):
    """An array that is overwritten without being read. Elements that are left out become unspecified."""

    __slots__ = ()
    access = 2


def declared(argument: object) -> Argument:
    return argument if isinstance(argument, Argument) else InOut(argument)


def checked(array: _Array, argument: Argument, position: int, context: Context) -> _Array:
    """The array, if work in `context` may use it as declared."""
    if isinstance(array, DeviceArray | Buffer):
        if array.path is not None:
            raise UnsupportedError(f"argument {position} lives in the file {array.path!r}; copy it with to_device()")
        if array.context != context:
            message = f"argument {position} is of {array.context!r}, but must be of {context!r}"
            raise ContextMismatchError(message, context, array.context)
    readonly = not array.flags.writeable if isinstance(array, np.ndarray) else array.readonly
    if readonly and not isinstance(argument, In):
        raise ReadOnlyError(f"argument {position} is read-only, but is {type(argument).__name__}; pass it as In")
    return array

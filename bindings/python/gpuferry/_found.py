"""What each protocol's importer is asked, and what it answers."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple

from ._core import Context, DeviceArray, Stream
from ._host import Layout
from ._types import HostArray


class Use(enum.IntEnum):
    READ = 0
    WRITE = 1
    DESCRIBE = 2  # Only the shape and the type are wanted.
    ASSIGN = 3  # Read, as the x of `a[key] = x`.
    SHARE = 4

    @property
    def needs_own_memory(self) -> bool:
        """Whether a copy of the object would not do."""
        return self is Use.WRITE or self is Use.SHARE


class Found(NamedTuple):
    """As Operand, in copy.hpp."""

    array: DeviceArray | HostArray
    raw: bool = False
    finish: Callable[[Stream | None], None] | None = None


def adopt_pointer(context: Context, pointer: int, layout: Layout, readonly: bool, owner: object) -> DeviceArray:
    """`pointer` is that of element [0, ..., 0]."""
    buffer = context._adopt(pointer + layout.begin if layout.span else 0, layout.span, True, readonly, owner)
    return buffer.as_array(layout.shape, layout.dtype, offset=-layout.begin, strides=layout.strides)


def adopt_cl_mem(
    context: Context, cl_mem: int, offset: int, layout: Layout, readonly: bool, owner: object
) -> DeviceArray:
    if layout.span == 0:
        return adopt_pointer(context, 0, layout, readonly, owner)
    buffer = context._adopt(cl_mem, offset + layout.end, False, readonly, owner)
    return buffer.as_array(layout.shape, layout.dtype, offset=offset, strides=layout.strides)


def check_not_written(source: object, use: Use) -> None:
    """For an object that gives only values."""
    if use == Use.WRITE:
        raise TypeError(f"a {type(source).__name__} has no memory to write to; pass an array or a buffer")

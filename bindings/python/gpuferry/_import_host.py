"""Importing what NumPy reads: the buffer protocol, __array_interface__ and __array__."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._core import Context
from ._found import Found, Use, check_not_written
from ._hidden import check_no_mask
from ._host import readable
from ._types import HostArray, extension_type_of


def from_memory(source: Any, use: Use) -> Found | None:
    """None if the object does not describe its memory."""
    if (interface := getattr(source, "__array_interface__", None)) is not None:
        check_no_mask(interface)
        array = np.asarray(source)
        real = extension_type_of(source, interface["typestr"])
        return Found(array if real is None else array.view(real))
    try:
        view = memoryview(source)
    except TypeError:
        return None
    if not _is_bytes(source, view):
        return Found(np.asarray(view))
    if not view.contiguous and use == Use.WRITE:
        raise BufferError("bytes with gaps between them cannot be written to; give them a type with numpy.asarray()")
    array = np.asarray(view).view(np.uint8)
    return Found(array if view.contiguous or use == Use.SHARE else readable(array, Context("host")).copy(), raw=True)


def _is_bytes(source: object, view: memoryview) -> bool:
    """A row of single bytes from an object that names no type of element."""
    if view.ndim != 1 or view.itemsize != 1 or hasattr(source, "dtype") or hasattr(source, "typecode"):
        return False
    code = view.format.lstrip("@=<>!")
    if code == "b":  # Arrow's buffers say this, and so does a view of int8.
        return not any(hasattr(view.obj, name) for name in ("dtype", "typecode", "_type_")) and not _was_cast(view)
    return code in ("B", "c")


def _was_cast(view: memoryview) -> bool:
    with memoryview(view.obj) as original:
        return original.format != view.format


def from_method(source: Any, use: Use) -> HostArray:
    """What __array__ gives, which may be a subclass."""
    check_not_written(source, use)
    if use != Use.SHARE:
        values: HostArray = np.asanyarray(source)
        return values
    try:
        array: HostArray = source.__array__(copy=False).view()
    except (TypeError, ValueError) as error:
        raise BufferError(f"the {type(source).__name__} has no memory to share; to_device() copies it") from error
    array.flags.writeable = False  # Some producers copy all the same, and would lose what is written.
    return array

"""SYCL memory, which only its producer can copy, since dpctl hands out no cl_context."""

import importlib
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._core import Stream
from ._errors import ReadOnlyError
from ._found import Found, Use
from ._host import Layout, numpy_at


class _Usm:
    """An array's bytes, from the lowest to the highest, once the work on its queue has finished."""

    def __init__(self, source: Any) -> None:
        try:
            dpctl = importlib.import_module("dpctl.memory")
        except ImportError as error:
            raise BufferError("SYCL memory can only be reached through dpctl, which is not installed") from error
        interface = source.__sycl_usm_array_interface__
        dtype = np.dtype(interface["typestr"])
        pointer, flag = interface["data"]
        # An array's flag says read-only. That of dpctl's memory objects says writable, and they always are.
        self.untyped = isinstance(source, dpctl.MemoryUSMDevice | dpctl.MemoryUSMShared | dpctl.MemoryUSMHost)
        self.readonly = bool(flag) and not self.untyped
        self.layout = Layout.of(dtype, interface["shape"], interface.get("strides"), dtype.itemsize)
        self.address = pointer + interface.get("offset", 0) * dtype.itemsize
        self.memory: Any = None
        if self.layout.span:
            span = {
                "version": 1,
                "typestr": "|u1",
                "shape": (self.layout.span,),
                "strides": None,
                "data": (self.address + self.layout.begin, True),
                "syclobj": interface["syclobj"],
            }
            self.memory = dpctl.as_usm_memory(SimpleNamespace(__sycl_usm_array_interface__=span, owner=source))
            getattr(source, "sycl_queue", self.memory.sycl_queue).wait()


def take(source: object, use: Use) -> Found:
    """Unless it is to be shared, a copy on the host, with what sends that back once it has been written."""
    usm = _Usm(source)
    if use == Use.SHARE:
        if usm.memory is not None and usm.memory.get_usm_type() == "device":
            raise BufferError("SYCL device memory cannot be shared; Context.to_device() copies it")
        return Found(numpy_at(usm.address, usm.layout, usm.readonly, source), usm.untyped)
    if use == Use.WRITE and usm.readonly:
        raise ReadOnlyError("the destination is read-only")
    if usm.memory is None:
        return Found(np.empty(usm.layout.shape, usm.layout.dtype), usm.untyped)
    span = usm.memory.copy_to_host()  # Also to write, for the bytes that the copy leaves alone.

    def send_back(stream: Stream | None) -> None:
        if stream:
            stream.record().synchronize()
        usm.memory.copy_from_host(span)

    return Found(usm.layout.over(span), usm.untyped, send_back if use == Use.WRITE else None)

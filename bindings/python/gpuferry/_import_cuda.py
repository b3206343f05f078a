"""Importing through __cuda_array_interface__."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._core import Context
from ._found import Found, Use, adopt_pointer
from ._hidden import check_no_mask
from ._host import Layout, numpy_at
from ._import_dlpack import own_device_current
from ._streams import join_cuda
from ._types import extension_type_of


def interface_of(source: object) -> Mapping[str, Any] | None:
    if not hasattr(type(source), "__cuda_array_interface__") or not hasattr(source, "device"):
        return getattr(source, "__cuda_array_interface__", None)
    with own_device_current(source):
        return getattr(source, "__cuda_array_interface__", None)


def layout_of(source: object, interface: Mapping[str, Any]) -> Layout:
    dtype = extension_type_of(source, interface["typestr"])
    if dtype is None:
        dtype = np.dtype(interface["typestr"])
    if dtype.type is np.void and any(field[0] for field in interface.get("descr", ())):
        # The description loses what the producer's own type may have, such as a field of bfloat16.
        own = getattr(source, "dtype", None)
        described = np.lib.format.descr_to_dtype(interface["descr"])
        dtype = own if isinstance(own, np.dtype) and own.names and own.descr == interface["descr"] else described
    return Layout.of(dtype, interface["shape"], interface.get("strides"))


def take(source: object, interface: Mapping[str, Any], use: Use, context: Context | None) -> Found:
    check_no_mask(interface)
    # Before version 3 there was no such entry, and producers worked on the legacy stream.
    handle = interface.get("stream", None if interface.get("version", 0) >= 3 else _native.LEGACY_STREAM)
    if handle == 0:
        raise ValueError("__cuda_array_interface__ does not allow stream 0; the legacy default stream is 1")
    pointer, readonly = interface["data"]
    layout = layout_of(source, interface)
    if layout.span == 0 and use != Use.SHARE:  # It has no pointer, so it suits any context.
        return Found(numpy_at(0, layout, bool(readonly), source))
    context = Context._of_cuda_pointer(pointer) if layout.span else context or Context("cuda")
    array = adopt_pointer(context, pointer, layout, bool(readonly), source)
    if handle is None or layout.span == 0:
        return Found(array)
    join_cuda(array, handle)
    # The producer's stream waits in turn for a copy that has not finished.
    return Found(array, finish=lambda stream: join_cuda(array, handle) if stream else None)

"""Importing PyOpenCL's arrays and buffers."""

import sys
from typing import Any

import numpy as np

from ._core import Context
from ._found import Found, adopt_cl_mem, adopt_pointer
from ._host import Layout


def is_pyopencl(source: object) -> bool:
    opencl, arrays = sys.modules.get("pyopencl"), sys.modules.get("pyopencl.array")
    return bool(opencl and isinstance(source, opencl.MemoryObjectHolder) or arrays and isinstance(source, arrays.Array))


def take(source: Any) -> Found:
    if isinstance(source, sys.modules["pyopencl"].MemoryObjectHolder):
        layout = Layout.of(np.dtype(np.uint8), (source.size,), None)
        context = Context.from_opencl(source.context)
        return Found(adopt_cl_mem(context, source.int_ptr, 0, layout, False, source), raw=True)
    queue = source.queue
    context = Context.from_opencl(source.context, queue.device if queue else None)
    layout = Layout.of(source.dtype, source.shape, source.strides)
    source.finish()
    if queue:
        queue.finish()
    if hasattr(source.base_data, "svm_ptr"):
        return Found(adopt_pointer(context, source.base_data.svm_ptr + source.offset, layout, False, source))
    cl_mem = source.base_data.int_ptr if layout.span else 0
    return Found(adopt_cl_mem(context, cl_mem, source.offset, layout, False, source))

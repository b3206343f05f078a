"""Other libraries' arrays as ours."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from . import _native, _sycl
from ._core import Buffer, Context, DeviceArray, Stream, _Bracket, _from_capsule
from ._errors import ContextMismatchError
from ._host import Layout, numpy_at
from ._streams import join, join_cuda
from ._types import DType, HostArray, bfloat16, of_dlpack

_HOST = (_native.CPU, _native.CUDA_HOST, _native.ROCM_HOST)
_CUDA = (_native.CUDA, _native.CUDA_MANAGED)


class Use(enum.IntEnum):
    READ = 0
    WRITE = 1
    DESCRIBE = 2  # Only the shape and the type are wanted.
    SHARE = 3


class Found(NamedTuple):
    """As Operand, in copy.hpp."""

    array: DeviceArray | HostArray
    raw: bool = False
    finish: Callable[[Stream | None], None] | None = None


def _adopt(context: Context, pointer: int, layout: Layout, readonly: bool, owner: object) -> DeviceArray:
    buffer = context._adopt(pointer + layout.begin if layout.span else 0, layout.span, readonly, owner)
    return buffer.as_array(layout.shape, layout.dtype, offset=-layout.begin, strides=layout.strides)


def _adopt_cl_mem(
    context: Context, cl_mem: int, offset: int, layout: Layout, readonly: bool, owner: object
) -> DeviceArray:
    if layout.span == 0:
        return _adopt(context, 0, layout, readonly, owner)
    buffer = context._adopt(cl_mem, offset + layout.end, readonly, owner)
    return buffer.as_array(layout.shape, layout.dtype, offset=offset, strides=layout.strides)


def _from_tensor(capsule: object, context: Context | None) -> DeviceArray | HostArray:
    owner, data, offset, (kind, number), code, shape, strides, readonly = _from_capsule(capsule)
    dtype = of_dlpack(*code)
    layout = Layout.of(dtype, shape, strides, dtype.itemsize)
    if kind in _HOST:
        return numpy_at(data + offset, layout, readonly, owner)
    if kind in _CUDA:
        context = Context._of_cuda_pointer(data + offset) if layout.span else Context(f"cuda:{number}")
        return _adopt(context, data + offset, layout, readonly, owner)
    if kind == _native.OPENCL:
        return _adopt_cl_mem(context or Context(f"opencl:{number}"), data, offset, layout, readonly, owner)
    raise BufferError(f"memory of DLPack's device type {kind} cannot be imported")


def _capsule_of(source: Any, **stream: int) -> object:
    try:
        return source.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # A producer from before DLPack 1.0.
        return source.__dlpack__(**stream)


def _from_cuda_dlpack(source: Any, context: Context) -> DeviceArray | HostArray:
    # The producer makes a stream of ours wait for its work, and all our work on the array follows that stream.
    stream = context._take_spare()
    array = _from_tensor(_capsule_of(source, stream=stream.native), None)
    if isinstance(array, DeviceArray) and array.context == context:
        join(array, stream)
    else:
        _Bracket(stream, []).join()
        stream.synchronize()
    context._give_back(stream)
    return array


def _from_dlpack(source: Any, use: Use, context: Context | None) -> DeviceArray | HostArray:
    kind, number = source.__dlpack_device__()
    if kind in _CUDA:
        return _from_cuda_dlpack(source, Context(f"cuda:{number}"))
    if kind in _HOST or kind == _native.OPENCL:
        return _from_tensor(_capsule_of(source), context)
    # Nothing can order our work after that of HIP's or another runtime's streams, but the producer's own copy.
    problem = f"memory of DLPack's device type {int(kind)} can only be read, through its producer's copy to the host"
    if use in (Use.WRITE, Use.SHARE):
        raise BufferError(problem)
    try:
        capsule = source.__dlpack__(max_version=(1, 0), dl_device=(_native.CPU, 0))
    except TypeError as error:
        raise BufferError(f"{problem}, which this one does not offer") from error
    return _from_tensor(capsule, None)


def _interface_dtype(interface: Mapping[str, Any]) -> DType:
    dtype: DType = np.dtype(interface["typestr"])
    if dtype.kind == "V" and any(field[0] for field in interface.get("descr", ())):
        return np.lib.format.descr_to_dtype(interface["descr"])
    return dtype


def _from_cuda_interface(source: object, interface: Mapping[str, Any], use: Use, context: Context | None) -> Found:
    if interface.get("mask") is not None:
        raise BufferError("an array with a mask cannot be imported")
    # Before version 3 there was no such entry, and producers worked on the legacy stream.
    handle = interface.get("stream", None if interface.get("version", 0) >= 3 else _native.LEGACY_STREAM)
    if handle == 0:
        raise ValueError("__cuda_array_interface__ does not allow stream 0; the legacy default stream is 1")
    pointer, readonly = interface["data"]
    layout = Layout.of(_interface_dtype(interface), interface["shape"], interface.get("strides"))
    if layout.span == 0 and use != Use.SHARE:  # It has no pointer, so it suits any context.
        return Found(numpy_at(0, layout, bool(readonly), source))
    context = Context._of_cuda_pointer(pointer) if layout.span else context or Context("cuda")
    array = _adopt(context, pointer, layout, bool(readonly), source)
    if handle is None or layout.span == 0:
        return Found(array)
    join_cuda(array, handle)
    # The producer's stream waits in turn for a copy that has not finished.
    return Found(array, finish=lambda stream: join_cuda(array, handle) if stream else None)


def _from_pyopencl(source: Any, opencl: Any) -> Found:
    if isinstance(source, opencl.MemoryObjectHolder):
        layout = Layout.of(np.dtype(np.uint8), (source.size,), None)
        context = Context.from_opencl(source.context)
        return Found(_adopt_cl_mem(context, source.int_ptr, 0, layout, False, source), raw=True)
    queue = source.queue
    context = Context.from_opencl(source.context, queue.device if queue else None)
    layout = Layout.of(source.dtype, source.shape, source.strides)
    if hasattr(source.base_data, "svm_ptr"):
        raise BufferError("a PyOpenCL array in shared virtual memory cannot be imported")
    source.finish()
    if queue:
        queue.finish()
    cl_mem = source.base_data.int_ptr if layout.span else 0
    return Found(_adopt_cl_mem(context, cl_mem, source.offset, layout, False, source))


def _is_pyopencl(source: object) -> bool:
    opencl, arrays = sys.modules.get("pyopencl"), sys.modules.get("pyopencl.array")
    return bool(opencl and isinstance(source, opencl.MemoryObjectHolder) or arrays and isinstance(source, arrays.Array))


def _from_host(source: Any, use: Use, dtype: npt.DTypeLike | None) -> HostArray:
    if isinstance(source, np.generic):
        array = np.asarray(source)
    elif hasattr(source, "__array_interface__"):
        return np.asarray(source)
    else:
        try:
            return np.asarray(memoryview(source))
        except TypeError:
            # Python's own values are given the wanted type directly: tuples may be records, and integers huge.
            plain = isinstance(source, list | tuple | range | int | float | complex | str)
            array = np.asarray(source, dtype if plain and dtype is not bfloat16 else None)
    if use == Use.WRITE:
        raise TypeError(f"a {type(source).__name__} has no memory to write to; pass an array or a buffer")
    return array


def _find(source: Any, use: Use, dtype: npt.DTypeLike | None, context: Context | None) -> Found:
    """`raw` says only that the protocol is also one for plain bytes."""
    if hasattr(source, "__sycl_usm_array_interface__"):
        if use == Use.SHARE:
            return Found(_sycl.share(source))
        array, finish = _sycl.stage(source, use == Use.WRITE)
        return Found(array, raw=True, finish=finish)
    if hasattr(source, "__dlpack__") and hasattr(source, "__dlpack_device__"):
        try:
            return Found(_from_dlpack(source, use, context))
        except BufferError:  # The other protocols can describe more types and strides.
            if not hasattr(source, "__array_interface__") and not hasattr(source, "__cuda_array_interface__"):
                raise
    if interface := getattr(source, "__cuda_array_interface__", None):
        return _from_cuda_interface(source, interface, use, context)
    if _is_pyopencl(source):
        return _from_pyopencl(source, sys.modules["pyopencl"])
    return Found(_from_host(source, use, dtype), raw=not hasattr(source, "__array_interface__"))


def resolve(source: object, use: int, dtype: npt.DTypeLike | None) -> Found:
    """One end of a copy, for anything but a NumPy array and our own objects."""
    found = _find(source, Use(use), dtype, None)
    array = found.array
    typed = isinstance(source, list | tuple | range) or hasattr(source, "dtype") or hasattr(source, "typecode")
    is_bytes = array.ndim == 1 and array.dtype in (np.uint8, "S1") and (array.strides == (1,) or array.size < 2)
    return found._replace(raw=found.raw and is_bytes and not typed)


def _shared(array: DeviceArray | HostArray, context: Context | None) -> DeviceArray:
    if not isinstance(array, DeviceArray):
        return (context or Context("host"))._wrap(array)
    if context is not None and array.context != context:
        message = f"the memory is of {array.context!r}, not {context!r}; to_device() copies it"
        raise ContextMismatchError(message, context, array.context)
    return array


def asarray(source: object, context: Context | None = None) -> DeviceArray:
    """Makes a DeviceArray of another library's memory, without a copy, and keeps that alive.

    `source` may offer DLPack, __cuda_array_interface__ or the buffer protocol, or be PyOpenCL's. Our work on the
    result follows the work that its producer has queued so far. Host memory joins `context`, by default "host";
    other memory must be of `context`, if that is given.
    """
    if isinstance(source, Buffer):
        source = source.as_array(source.nbytes, np.uint8)
    if isinstance(source, DeviceArray | np.ndarray):
        return _shared(source, context)
    array = _shared(_find(source, Use.SHARE, None, context).array, context)
    array._share()
    return array


def from_dlpack(source: Any, context: Context | None = None) -> DeviceArray:
    """Like asarray(), for an object that offers DLPack, or for a capsule, whose work must have finished."""
    if isinstance(source, DeviceArray):
        return _shared(source, context)
    if hasattr(source, "__dlpack__"):
        array = _shared(_from_dlpack(source, Use.SHARE, context), context)
    elif type(source).__name__ == "PyCapsule":
        array = _shared(_from_tensor(source, context), context)
    else:
        raise TypeError(f"a {type(source).__name__} does not offer DLPack; try asarray()")
    array._share()
    return array

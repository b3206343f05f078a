"""A small array library on CUDA's driver API, to stand for PyTorch on the simulator."""

import contextlib
import ctypes
from ctypes import byref, c_size_t, c_uint, c_void_p

import numpy as np
from foreign_dlpack import Consumed, make_capsule

LEGACY = 1


class Driver:
    """`driver.MemAlloc(...)` calls cuMemAlloc, as CUDA 11.4 has it. Integers are passed as 64 bits."""

    def __init__(self, library):
        self.library = library
        self.current = LEGACY
        self.Init(0)
        self.context = self.make("DevicePrimaryCtxRetain", 0)

    def __getattr__(self, name):
        address = c_void_p()
        version = 3020 if name == "CtxCreate" else 11040
        assert self.library.cuGetProcAddress(f"cu{name}".encode(), byref(address), version, c_size_t(0)) == 0
        function = ctypes.CFUNCTYPE(ctypes.c_int)(address.value)

        def call(*arguments, allowed=(0,)):
            code = function(*(c_void_p(value) if isinstance(value, int) else value for value in arguments))
            assert code in allowed, f"cu{name} returned {code}"
            return code

        return call

    def make(self, name, *arguments):
        result = c_void_p()
        getattr(self, name)(byref(result), *arguments)
        return result.value

    @contextlib.contextmanager
    def on(self, stream):
        earlier, self.current = self.current, stream
        yield
        self.current = earlier

    def order(self, first, then):
        event = self.make("EventCreate", c_uint(2))
        self.EventRecord(event, first)
        self.StreamWaitEvent(then, event, c_uint(0))
        self.EventDestroy(event)


class Array:
    """Of int32. Like PyTorch, it gives its memory to the next array as soon as it is dropped."""

    cache = []

    def __init__(self, driver, count, pointer=None, owner=None):
        self.driver, self.count, self.owner = driver, count, owner
        self.pointer = pointer or (self.cache.pop() if self.cache else driver.make("MemAlloc", 1 << 20))

    def __del__(self):
        if self.owner is None:
            self.cache.append(self.pointer)

    @property
    def __cuda_array_interface__(self):
        return {"version": 2, "shape": (self.count,), "typestr": "<i4", "data": (self.pointer, False)}

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None, max_version=None):
        self.driver.order(self.driver.current, stream or LEGACY)
        return make_capsule(self, self.pointer, (self.count,), device=(2, 0))

    @classmethod
    def from_dlpack(cls, driver, source):
        assert source.__dlpack_device__() == (2, 0)
        taken = Consumed(source.__dlpack__(stream=driver.current, max_version=(1, 0)))
        return cls(driver, taken.tensor.shape[0], taken.tensor.data + taken.tensor.byte_offset, taken)

    @classmethod
    def from_interface(cls, driver, source):
        interface = source.__cuda_array_interface__
        if interface["stream"] is not None:
            driver.order(interface["stream"], driver.current)
        return cls(driver, interface["shape"][0], interface["data"][0], source)

    def read(self):
        result = np.empty(self.count, np.int32)
        self.driver.MemcpyDtoHAsync(result.ctypes.data, self.pointer, result.nbytes, LEGACY)
        self.driver.StreamSynchronize(LEGACY)
        return result

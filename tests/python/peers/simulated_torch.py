"""PyTorch's own Python code for DLPack and CUDA's interface, over the simulated driver.

Only what lies beneath that code is replaced: torch.cuda's devices, streams and events, and the two compiled
functions that make and take a capsule.
"""

import contextlib
import ctypes
import threading
from ctypes import c_uint

import torch
from foreign_cuda import LEGACY, Driver
from foreign_dlpack import NAME, Consumed, Managed, api
from support import missing, simulator

sim = simulator() or missing("the simulated CUDA driver is not in use")
driver = Driver(sim)
contexts = [driver.make("DevicePrimaryCtxRetain", index) for index in range(2)]
real_to_dlpack = torch._C._to_dlpack_versioned


class State:
    device = 0
    streams = {}


@contextlib.contextmanager
def driver_on(index):
    driver.CtxPushCurrent(contexts[index])
    yield
    driver.make("CtxPopCurrent")


@contextlib.contextmanager
def device(index):
    earlier, State.device = State.device, index
    try:
        yield
    finally:
        State.device = earlier


class Stream:
    """As in PyTorch, one that is made from a handle is taken to be of the current device."""

    def __init__(self, handle=None):
        self.index = State.device
        with driver_on(self.index):
            self.cuda_stream = driver.make("StreamCreateWithPriority", c_uint(1), 0) if handle is None else handle
        self.handle = self.cuda_stream or LEGACY

    def __eq__(self, other):
        return (self.index, self.handle) == (other.index, other.handle)

    def wait_event(self, event):
        with driver_on(self.index):
            driver.StreamWaitEvent(self.handle, event.handle, c_uint(0))

    @contextlib.contextmanager
    def as_current(self):
        State.streams[self.index] = self
        try:
            yield
        finally:
            del State.streams[self.index]


class Event:
    def record(self, stream):
        with driver_on(stream.index):
            self.handle = driver.make("EventCreate", c_uint(2))
            driver.EventRecord(self.handle, stream.handle)


def current_stream(name=None):
    with device(State.device if name is None else torch.device(name).index):
        return State.streams.get(State.device) or Stream(0)


class Tensor:
    """A CPU tensor gives the type, the layout and the flags. The elements are on a simulated GPU."""

    __dlpack__ = torch.Tensor.__dlpack__
    __dlpack_device__ = torch.Tensor.__dlpack_device__
    __cuda_array_interface__ = vars(torch.Tensor)["__cuda_array_interface__"]
    is_cuda = True

    def __init__(self, model, index, owner=None):
        self.model, self.device, self.owner = model, torch.device("cuda", index), owner
        self.storage = model.untyped_storage()
        with driver_on(index):
            self.base = owner.tensor.data if owner else driver.make("MemAlloc", self.storage.nbytes() or 1)
        if not owner:
            self._move(driver.MemcpyHtoDAsync, self.base, self.storage.data_ptr())

    def __del__(self):
        if not self.owner:
            with driver_on(self.device.index):
                driver.MemFree(self.base)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def data_ptr(self):
        return self.base + self.model.storage_offset() * self.model.itemsize

    def _move(self, call, dst, src):
        stream = current_stream(self.device)
        with driver_on(stream.index):
            if self.storage.nbytes():
                call(dst, src, self.storage.nbytes(), stream.handle)
            driver.StreamSynchronize(stream.handle)

    def cpu(self):
        self._move(driver.MemcpyDtoHAsync, self.storage.data_ptr(), self.base)
        return self.model.clone()

    def fill_bytes_(self, byte):
        stream = current_stream(self.device)
        with driver_on(stream.index):
            driver.MemsetD8Async(self.base, ctypes.c_ubyte(byte), self.storage.nbytes(), stream.handle)


exported = {}  # Capsules keep only the model, so these keep the device's memory.


def to_dlpack(tensor, **keywords):
    if not isinstance(tensor, Tensor):
        return real_to_dlpack(tensor, **keywords)
    capsule = real_to_dlpack(tensor.model, **keywords)
    address = api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(capsule, NAME)
    described = Managed.from_address(address).tensor
    described.data, described.byte_offset, described.device[:] = tensor.data_ptr(), 0, (2, tensor.device.index)
    exported[id(tensor)] = tensor
    return capsule


def from_dlpack(capsule):
    """For a row of int32."""
    taken = Consumed(capsule)
    return Tensor(torch.zeros(taken.tensor.shape[0], dtype=torch.int32), taken.tensor.device[1], taken)


def install(monkeypatch):
    replacements = {"current_device": lambda: State.device, "device": device, "current_stream": current_stream,
                    "default_stream": lambda: Stream(0), "ExternalStream": Stream, "Event": Event}
    for name, replacement in replacements.items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    monkeypatch.setattr(torch._C, "_to_dlpack_versioned", to_dlpack)


@contextlib.contextmanager
def next_work_late():
    """The next copy, fill or launch starts a while after it is queued. What does not wait for it overtakes it."""
    sim.ferry_sim_hold_next()
    timer = threading.Timer(0.1, sim.ferry_sim_resume)
    timer.start()
    try:
        yield
    finally:
        timer.join()

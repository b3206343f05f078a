"""What devices() lists."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Device:
    """A device. Context() takes it, or its `name`."""

    name: str
    """Such as "cuda:0", "hsa:0", "opencl:0" or "host"."""
    driver: str
    model: str
    arch: str
    pci: str
    uuid: bytes
    memory_bytes: int
    max_alloc_bytes: int
    is_gpu: bool
    ordinal: int
    """Its number within its driver."""

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        kind = "GPU" if self.is_gpu else "CPU"
        return f"<Device {self.name}: {self.model}, {kind}, {self.memory_bytes / 2**30:.1f} GiB>"

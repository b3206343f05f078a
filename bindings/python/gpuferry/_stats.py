"""What Context.stats() gives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stats:
    """What a context holds, and what it has done since it was made. Sizes are of the pool's rounded blocks."""

    free_bytes: int | None
    """On the device, for all its users. None if the driver does not say."""
    in_use_bytes: int
    cached_bytes: int
    peak_bytes: int
    """The most that those two have come to together."""
    pinned_bytes: int
    copied: dict[str, int]
    """Bytes by route: "device", "peer", "dma", "direct", "mapped", "host", "staged" and "file"."""
    waits_inserted: int
    """Times that an operation was made to wait for another stream's work on the same memory."""
    waits_avoided: int
    """Operations on memory that needed no such wait."""

"""What ferry_compare measured, with medians and quartiles."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Any

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


@dataclass
class Spread:
    """A median between its quartiles."""

    low: float
    median: float
    high: float

    @staticmethod
    def of(samples: list[float]) -> Spread:
        return Spread(*(statistics.quantiles(samples, n=4, method="inclusive") if samples[1:] else 3 * samples))


@dataclass
class Measurement:
    """One case at one size. Sample n of each entrant is of the same round."""

    run: str
    case: str
    size: int
    route: str | None
    device: str
    model: str
    entrants: list[dict[str, Any]]

    def names(self) -> list[str]:
        return [entrant["name"] for entrant in self.entrants]

    def times(self, name: str, until: str = "finished") -> list[float]:
        """Nanoseconds for each operation, or nothing if that entrant took no part."""
        return next((list(each[f"{until}_ns"]) for each in self.entrants if each["name"] == name), [])

    def speeds(self, name: str) -> list[float]:
        """In GB/s."""
        return [self.size / time for time in self.times(name)]

    def rates(self, name: str) -> list[float]:
        """Millions of operations each second."""
        return [1e3 / time for time in self.times(name)]


def size_text(size: int) -> str:
    unit, name = next(pair for pair in [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB"), (1, "B")] if size >= pair[0])
    return f"{round(size / unit, 1):g} {name}"


def number_text(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

"""The cases of bench/files.py, and their goals."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from figures import MIB, Measurement, size_text
from goals import Row, row

STAGING_MIB = 64  # The default of FERRY_STAGING_BYTES.
LOADERS = ("safetensors", "Run:ai", "fastsafetensors")
SIMULATOR = "a simulator throttled to 1 GB/s"


@dataclass
class Case:
    title: str
    goals: dict[tuple[str, ...], str]  # Beside the fastest entrant of those packages. With none, it is of memory.
    simulated: bool = False


# In the order that they run, which makes each file once. A case of memory is named memory-JOB.
CASES = {
    "warm": Case("warm, into `host` arrays", {("preadv",): "≥ 1", LOADERS: "≥ 1.2"}),
    "cold": Case("cold, into `host` arrays", {("preadv",): "≥ 1", LOADERS: "≥ 1.2"}),
    "sharded": Case("sharded, to bfloat16", {("safetensors",): "≥ 2"}),
    "save": Case("saving", {("safetensors",): "≥ 1"}),
    "memory-load": Case("extra memory, loading", {}),
    "memory-shard": Case("extra memory, sharded, to bfloat16", {}),
    "memory-save": Case("extra memory, saving", {}),
    "small": Case("20,000 small tensors", {("safetensors",): "≥ 1"}),
    "small-new": Case("20,000 small tensors, into new arrays", {("safetensors",): "≥ 1"}),
    "throttled": Case(f"cold, to {SIMULATOR}", {("preadv",): "≥ 0.9"}, simulated=True),
    "memory-load-simulated": Case(f"extra memory, loading to {SIMULATOR}", {}, simulated=True),
    "memory-save-simulated": Case(f"extra memory, saving from {SIMULATOR}", {}, simulated=True),
}


def _rows_of(one: Measurement) -> Iterator[Row]:
    def speed(name: str) -> float:
        return statistics.median(one.speeds(name))

    case = CASES[one.case]
    title = f"{size_text(one.size)}, {case.title}"
    if not case.goals:
        yield row(title, f"≤ {STAGING_MIB}", "MiB", [one.entrants[0]["extra_bytes"] / MIB])
    for packages, goal in case.goals.items():
        rivals = [name for name in one.names() if name.partition(",")[0] in packages]
        baseline = max(rivals, key=speed, default=", ".join(packages))
        if "write alone" in one.names():  # The slower of the two legs.
            baseline = min(baseline, "write alone", key=speed)
        for ours in (name for name in one.names() if name.startswith("gpuferry")):
            yield row(title + ours.removeprefix("gpuferry"), goal, "GB/s", one.speeds(ours), baseline,
                      one.speeds(baseline))


def rows(measurements: list[Measurement]) -> Iterator[Row]:
    for case in CASES:
        for one in measurements:
            if one.run.startswith("files") and one.case == case:
                yield from _rows_of(one)

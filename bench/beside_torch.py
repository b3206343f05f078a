#!/usr/bin/env python3
"""Times what programs on a GPU do most, from Python, with the gpuferry package beside PyTorch.

The two take turns, and each one's values are checked. It prints JSON in the form of `gpuferry bench --json`.
"""

from __future__ import annotations

import argparse
import importlib
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

gf: Any = importlib.import_module("gpuferry")
torch: Any = importlib.import_module("torch")

WORDS = 16
ADD = """
FERRY_KERNEL void add(FERRY_GLOBAL int32_t *total, FERRY_GLOBAL const int32_t *x) {
  total[ferry_global_id(0)] += x[ferry_global_id(0)];
}"""


@dataclass
class Job:
    """`ours` and `theirs` queue `count` steps, and return what reads the outcome, which must be `expected`."""

    name: str
    count: int
    expected: Any
    ours: Callable[[], Callable[[], Any]]
    theirs: Callable[[], Callable[[], Any]]


class Bench:
    def __init__(self, device: str, steps: int, size: int) -> None:
        self.device, self.steps, self.size = torch.device(device), steps, size
        self.ctx = gf.Context(device)
        self.stream = self.ctx.stream()
        self.add = self.ctx.kernel(ADD, "add")[1, WORDS, self.stream]
        self.random = np.random.default_rng(1)

    def wait_for_torch(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def zeros(self) -> tuple[Callable[[], Any], Callable[[], Any]]:
        return (lambda: self.ctx.to_device(np.zeros(WORDS, np.int32)),
                lambda: torch.zeros(WORDS, dtype=torch.int32, device=self.device))

    def write_and_launch(self) -> Job:
        inputs = self.random.integers(0, 1000, (self.steps, WORDS), np.int32)
        rows, tensors = list(inputs), list(torch.from_numpy(inputs))
        our_zeros, their_zeros = self.zeros()

        def ours() -> Callable[[], Any]:
            total, x = our_zeros(), our_zeros()
            for row in rows:
                x.copy_to_device(row, self.stream)
                self.add(total, gf.In(x))
            return lambda: total.copy_to_host()

        def theirs() -> Callable[[], Any]:
            total, x = their_zeros(), their_zeros()
            for tensor in tensors:
                x.copy_(tensor, non_blocking=True)
                total.add_(x)
            return lambda: total.cpu().numpy()

        return Job("64 B pageable write and launch", self.steps, inputs.sum(0), ours, theirs)

    def launches(self, reading: bool) -> Job:
        ones = np.ones(WORDS, np.int32)
        our_ones, their_ones = self.ctx.to_device(ones), torch.from_numpy(ones).to(self.device)
        our_zeros, their_zeros = self.zeros()

        def ours() -> Callable[[], Any]:
            total, seen = our_zeros(), []
            for _ in range(self.steps):
                self.add(total, gf.In(our_ones))
                if reading:
                    seen.append(int(total[0]))
            return lambda: seen or total.copy_to_host()

        def theirs() -> Callable[[], Any]:
            total, seen = their_zeros(), []
            for _ in range(self.steps):
                total.add_(their_ones)
                if reading:
                    seen.append(total[0].item())
            return lambda: seen or total.cpu().numpy()

        if reading:
            return Job("launch and 4 B read", self.steps, np.arange(1, self.steps + 1), ours, theirs)
        return Job("chain of short launches", self.steps, ones * self.steps, ours, theirs)

    def copies(self, name: str, rows: int, row_size: int, *, pinned: bool, to_device: bool) -> Job:
        """One copy for each row, to a scattered place."""
        data = self.random.integers(0, 256, (rows, row_size), np.uint8)
        order = self.random.permutation(rows).tolist()
        our_host = self.ctx.pinned_array(data.shape, np.uint8) if pinned else np.empty_like(data)
        their_host = torch.empty(data.shape, dtype=torch.uint8, pin_memory=pinned and self.device.type == "cuda")
        blank = np.zeros_like(data)
        our_host[:] = their_host.numpy()[:] = data if to_device else blank
        our_array = self.ctx.to_device(blank if to_device else data)
        their_tensor = torch.from_numpy(blank if to_device else data).to(self.device, copy=True)

        def ours() -> Callable[[], Any]:
            for to, source in enumerate(order):
                if to_device:
                    our_array[to].copy_to_device(our_host[source], self.stream)
                else:
                    our_array[source].copy_to_host(our_host[to], self.stream)
            return lambda: our_array.copy_to_host() if to_device else our_host

        def theirs() -> Callable[[], Any]:
            dst, src = (their_tensor, their_host) if to_device else (their_host, their_tensor)
            for to, source in enumerate(order):
                dst[to].copy_(src[source], non_blocking=True)
            return lambda: dst.cpu().numpy()

        return Job(name, rows, data[order], ours, theirs)

    def jobs(self) -> list[Callable[[], Job]]:
        page = 64 << 10
        pages = max(2, self.size // 4 // page)
        whole = f"{self.size >> 20} MiB"
        return [
            self.write_and_launch,
            lambda: self.launches(reading=False),
            lambda: self.launches(reading=True),
            lambda: self.copies("a page of 64 KiB from pinned", pages, page, pinned=True, to_device=True),
            lambda: self.copies("a page of 64 KiB to pinned", pages, page, pinned=True, to_device=False),
            lambda: self.copies(f"write of {whole}, pageable", 1, self.size, pinned=False, to_device=True),
            lambda: self.copies(f"read of {whole}, pageable", 1, self.size, pinned=False, to_device=False),
        ]

    def measure(self, job: Job, repetitions: int) -> dict[str, object]:
        sides = [("gpuferry", job.ours, self.stream.synchronize), ("PyTorch", job.theirs, self.wait_for_torch)]
        samples: dict[str, list[float]] = {name: [] for name, _, _ in sides}
        for turn in range(repetitions + 1):
            for name, run, wait in sides:
                start = time.perf_counter()
                outcome = run()
                wait()
                if turn > 0:
                    samples[name].append((time.perf_counter() - start) / job.count * 1e6)
                elif not np.array_equal(outcome(), job.expected):  # The first turn also warms them up.
                    raise ValueError(f"{job.name}: {name} gave wrong data")
        ours, theirs = (statistics.median(seconds) for seconds in samples.values())
        return {"case": f"{job.name}, from Python", "unit": "us", "value": ours, "baseline": theirs,
                "baseline_name": f"PyTorch {torch.__version__}", "ratio": ours / theirs, "goal": None, "met": None}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("device", nargs="?", default="cuda:0", help="or cpu (default: %(default)s)")
    parser.add_argument("--quick", action="store_true", help="small sizes and few repetitions")
    options = parser.parse_args()
    bench = Bench(options.device, *((100, 1 << 20) if options.quick else (2000, 256 << 20)))
    results, failures = [], []
    for make_job in bench.jobs():
        try:
            results.append(bench.measure(make_job(), 3 if options.quick else 9))
        except (gf.Error, ValueError) as error:
            failures.append(str(error))
    print(json.dumps({"devices": [{"results": results, "failures": failures, "left_out": []}]}, indent=2))
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())

#!/usr/bin/env python3
"""Loads and saves checkpoints with the gpuferry package, beside plain preadv and other loaders.

bench/run starts this, and sets the figures against their goals. It prints a line of JSON for each measurement,
failure or reason to leave something out. Every turn opens the file, reads its header, and waits for the last byte.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import json
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

sys.dont_write_bytecode = True
from checkpoint import Checkpoint, adapters, flush, language_model, require_room, shard  # noqa: E402
from figures import KIB, size_text  # noqa: E402
from file_goals import CASES  # noqa: E402
from loaders import Entrants, Loaders, plain_reads  # noqa: E402
from turns import LeftOut, WrongData, parse_options, rounds_for, take_turns  # noqa: E402

gf: Any = importlib.import_module("gpuferry")

RANKS = 2
SMALL_TENSORS = 20_000
Samples = list[dict[str, Any]]  # The entrants of a figures.Measurement.


def on_host(array: Any) -> Any:
    """NumPy's view of an array of the device "host". Every entrant is thus given the same memory."""
    return np.from_dlpack(array.view(np.uint8)).view(array.dtype)


class Model:
    """Arrays on a device for all of a checkpoint. They start as zeros, so their pages exist."""

    def __init__(self, device: str, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.ctx = checkpoint, gf.Context(device, private=True)
        self.stream = self.ctx.stream()
        self.is_host = self.ctx.device.driver == "host"
        self.arrays = {name: self.ctx.device_array(shape, np.float32) for name, shape in checkpoint.shapes.items()}
        self.clear()

    def views(self) -> dict[str, Any]:
        return {name: on_host(array) for name, array in self.arrays.items()}

    def clear(self) -> None:
        for name, array in self.arrays.items():
            if self.is_host:
                on_host(array).fill(0)
            else:  # The simulator would take minutes over the kernel that broadcasts a zero.
                self.arrays[name] = self.ctx.alloc(array.nbytes, zero=True).as_array(array.shape, array.dtype)
        self.ctx.synchronize()
        self.ctx.trim()

    def fill(self, pattern: Any = None) -> None:
        """With the right values, from memory."""
        for name, array in self.arrays.items():
            array.copy_to_device(self.checkpoint.values(name, pattern), self.stream)
        self.stream.synchronize()

    def load(self) -> None:
        for name, weight in gf.open_safetensors(self.checkpoint.path).items():
            self.arrays[name].copy_to_device(weight, self.stream)
        self.stream.synchronize()

    def load_as_batch(self) -> None:
        weights = gf.open_safetensors(self.checkpoint.path)
        gf.copy_batch([(self.arrays[name], weight) for name, weight in weights.items()], self.stream)
        self.stream.synchronize()

    def save(self, path: Path) -> None:
        gf.save_safetensors(path, self.arrays, stream=self.stream)
        self.stream.synchronize()

    def is_right(self) -> bool:
        return self.checkpoint.is_in(self.views() if self.is_host else self.arrays)


class Shards:
    """Arrays of bfloat16 on the host for every rank's part of a checkpoint, one rank after the other."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, ctx = checkpoint, gf.Context("host", private=True)
        self.stream = ctx.stream()
        keys = [(name, shard(name, shape, rank, RANKS))
                for rank in range(RANKS) for name, shape in checkpoint.shapes.items()]
        self.parts = [(name, key, ctx.device_array(checkpoint.values(name)[key].shape, gf.bfloat16))
                      for name, key in keys]
        self.views = [(name, key, on_host(array)) for name, key, array in self.parts]
        self.clear()

    def clear(self) -> None:
        for _, _, view in self.views:
            view.view(np.uint8).fill(0)

    def load(self) -> None:
        weights = gf.open_safetensors(self.checkpoint.path)
        for name, key, array in self.parts:
            array.copy_to_device(weights[name][key], self.stream)
        self.stream.synchronize()

    def is_right(self) -> bool:
        bits = self.checkpoint.pattern.astype(gf.bfloat16).view(np.uint16)
        return all(np.array_equal(view.view(np.uint16), self.checkpoint.values(name, bits)[key])
                   for name, key, view in self.views)


def resident_peak() -> int:
    kib, = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) * KIB


def extra_memory(job: str, device: str, path: Path, size: int) -> Samples:
    """How far a job raises the peak of resident memory. Call it in a new process, which has no staging memory yet."""
    checkpoint = Checkpoint(path, language_model(size))
    run: Callable[[], None]
    is_right: Callable[[], bool]
    if job == "save":
        model, saved = Model(device, checkpoint), path.with_name("saved.safetensors")
        pinned = model.ctx.pinned_array(checkpoint.pattern.shape, np.float32)  # So that filling stages nothing.
        pinned[:] = checkpoint.pattern
        model.fill(pinned)
        run, is_right = functools.partial(model.save, saved), functools.partial(checkpoint.is_saved_as, saved)
    else:
        target = Shards(checkpoint) if job == "shard" else Model(device, checkpoint)
        run, is_right = target.load, target.is_right
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Lowers the recorded peak to what is resident now.
    except OSError as error:
        raise LeftOut(f"the peak of resident memory cannot be reset: {error}") from None
    before, start = resident_peak(), time.perf_counter_ns()
    run()
    elapsed, growth = time.perf_counter_ns() - start, max(resident_peak() - before, 0)
    if not is_right():
        raise WrongData("gpuferry gave wrong data")
    return [{"name": "gpuferry", "finished_ns": [elapsed], "extra_bytes": growth}]


class Bench:
    """The cases at one size."""

    def __init__(self, folder: Path, size: int, quick: bool, loaders: Loaders) -> None:
        self.folder, self.size, self.quick, self.loaders = folder, size, quick, loaders
        self.saved = folder / "saved.safetensors"
        self._file: Checkpoint | None = None

    def file(self, small: bool = False) -> Checkpoint:
        """Only one is kept at a time, to spare the disk and the page cache."""
        path = self.folder / ("adapters.safetensors" if small else "model.safetensors")
        if not self._file or self._file.path != path:
            if self._file:
                self._file.path.unlink()
                self._file = None
            require_room(self.folder, 2 * self.size, 3 * self.size)  # The cache, the arrays and a loader's buffer.
            count = SMALL_TENSORS // (100 if self.quick else 1)
            checkpoint = Checkpoint(path, adapters(self.size, count) if small else language_model(self.size))
            checkpoint.write()
            self._file = checkpoint
        return self._file

    def turns(self, entrants: Entrants, is_right: Callable[[str, Any], bool], **options: Any) -> Samples:
        samples = take_turns(entrants, rounds_for(self.size, self.quick), is_right, **options)
        return [{"name": name, "finished_ns": times} for name, times in samples.items()]

    def load(self, cold: bool) -> Samples:
        checkpoint, loaders = self.file(), self.loaders
        (checkpoint.require_disk if cold else checkpoint.make_warm)()
        model = Model("host", checkpoint)
        others: Entrants = {}
        for loader in loaders.safetensors, loaders.streamer, loaders.fastsafetensors:
            others |= loader(checkpoint.path, model.views())
        return self.turns({"gpuferry": model.load, **plain_reads(checkpoint.path, model.views()), **others},
                          lambda *_: model.is_right(), clear=model.clear, alternatives=others,
                          prepare=checkpoint.make_freshly_cold if cold else lambda: None)

    def sharded(self) -> Samples:
        checkpoint = self.file()
        checkpoint.make_warm()
        shards = Shards(checkpoint)
        return self.turns({"gpuferry": shards.load, **self.loaders.safetensors_shards(checkpoint.path, shards.views)},
                          lambda *_: shards.is_right(), clear=shards.clear)

    def throttled(self) -> Samples:
        checkpoint = self.file()
        checkpoint.require_disk()
        gpu, host = Model("cuda:0", checkpoint), Model("host", checkpoint)
        pinned = gpu.ctx.pinned_array(checkpoint.pattern.shape, np.float32)
        pinned[:] = checkpoint.pattern
        reads = plain_reads(checkpoint.path, host.views())

        def clear() -> None:
            gpu.clear()
            host.clear()

        return self.turns({"gpuferry": gpu.load, "write alone": functools.partial(gpu.fill, pinned), **reads},
                          lambda name, _: (host if name in reads else gpu).is_right(), clear=clear,
                          prepare=checkpoint.make_freshly_cold)

    def small(self) -> Samples:
        checkpoint = self.file(small=True)
        checkpoint.make_warm()
        model = Model("host", checkpoint)
        return self.turns({"gpuferry": model.load, "gpuferry, batch": model.load_as_batch,
                           **self.loaders.safetensors(checkpoint.path, model.views())},
                          lambda *_: model.is_right(), clear=model.clear)

    def small_to_new_arrays(self) -> Samples:
        checkpoint, ctx = self.file(small=True), gf.Context("host", private=True)
        checkpoint.make_warm()
        stream = ctx.stream()

        def load() -> dict[str, Any]:
            with stream.auto_synchronize():
                return {name: ctx.to_device(weight, stream)
                        for name, weight in gf.open_safetensors(checkpoint.path).items()}

        # Without the trim, the pool would hand gpuferry pages that exist already.
        return self.turns({"gpuferry": load, **self.loaders.safetensors_new_arrays(checkpoint.path)},
                          lambda _, arrays: checkpoint.is_in(arrays), prepare=ctx.trim)

    def save(self) -> Samples:
        checkpoint = self.file()
        checkpoint.make_cold()  # Or the disk would still be busy with it.
        model = Model("host", checkpoint)
        model.fill()
        return self.turns({"gpuferry": functools.partial(model.save, self.saved),
                           **self.loaders.safetensors_save(self.saved, model.views())},
                          lambda *_: checkpoint.is_saved_as(self.saved), prepare=self.remove_saved)

    def remove_saved(self) -> None:
        self.saved.unlink(missing_ok=True)
        flush(self.folder)

    def memory(self, job: str, device: str) -> Samples:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(extra_memory, job, device, self.file().path, self.size).result()

    def measure(self, case: str) -> dict[str, Any]:
        """The fields of a figures.Measurement."""
        device = "cuda:0" if CASES[case].simulated else "host"
        timed = {"warm": lambda: self.load(cold=False), "cold": lambda: self.load(cold=True), "sharded": self.sharded,
                 "throttled": self.throttled, "save": self.save, "small": self.small,
                 "small-new": self.small_to_new_arrays}
        try:
            entrants = timed[case]() if case in timed else self.memory(case.split("-")[1], device)
        finally:
            self.remove_saved()
        assert self._file
        return {"case": case, "size": self._file.nbytes, "route": None, "device": device,
                "model": gf.Context(device).device.model, "entrants": entrants}


def emit(kind: str, value: object) -> None:
    print(json.dumps({kind: value}), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=list(CASES), metavar="CASE", help="of: %(choices)s")
    options = parse_options(parser)
    loaders, failed = Loaders(), False
    for size in options.sizes:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            bench = Bench(Path(folder), size, options.quick, loaders)
            for case in options.cases:
                title, start = f"{case}, {size_text(size)}", time.monotonic()
                try:
                    emit("measurement", bench.measure(case))
                except LeftOut as reason:
                    emit("left_out", f"{title}: {reason}")
                except (gf.Error, OSError, WrongData) as error:
                    emit("failure", f"{title}: {error}")
                    failed = True
                print(f"  {title}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    for package, why in loaders.left_out.items():
        emit("left_out", f"{package}: {why}")
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())

"""What gpuferry's files stand beside: plain preadv, and other packages in each way that could be their fastest.

An entrant's name is its package's, and after a comma the way.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

from checkpoint import flush, read_header

Entrants = dict[str, Callable[[], Any]]
MODULES = {"safetensors": "safetensors.torch", "Run:ai": "runai_model_streamer", "fastsafetensors": "fastsafetensors"}
BACKENDS = ["mmap", "pread"]  # Of safetensors.


def lacking(*modules: str) -> str:
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return f"{sys.executable} has no {' and no '.join(missing)}" if missing else ""


def as_tensors(arrays: dict[Any, Any]) -> dict[Any, Any]:
    """The same memory. PyTorch does not take ml_dtypes' arrays."""
    torch = importlib.import_module("torch")
    return {key: torch.from_numpy(array.view("uint8")).view(getattr(torch, array.dtype.name))
            for key, array in arrays.items()}


def preadv(path: Path, arrays: dict[str, Any], threads: int) -> None:
    """Each thread reads one stretch of the file straight into the arrays."""
    header, start = read_header(path)
    total = max(entry["data_offsets"][1] for entry in header.values())

    def read(thread: int) -> None:
        low, high = total * thread // threads, total * (thread + 1) // threads
        with open(path, "rb", buffering=0) as file:  # The kernel reads ahead for each descriptor.
            for name, entry in header.items():
                first, last = entry["data_offsets"]
                at, end = max(first, low), min(last, high)
                while at < end:
                    piece = memoryview(arrays[name]).cast("B")[at - first:end - first]
                    if not (count := os.preadv(file.fileno(), [piece], start + at)):
                        raise EOFError(f"{path} ends within {name}")
                    at += count

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, range(threads)))


def plain_reads(path: Path, arrays: dict[str, Any]) -> Entrants:
    return {f"preadv, {threads} thread{'s' * (threads > 1)}": functools.partial(preadv, path, arrays, threads)
            for threads in sorted({1, len(os.sched_getaffinity(0))})}


def _set(variable: str, value: str, run: Callable[[], None]) -> Callable[[], None]:
    def with_variable() -> None:
        with mock.patch.dict(os.environ, {variable: value}):
            run()

    return with_variable


class Loaders:
    """A package that is not installed gives no entrants, and `left_out` says why."""

    def __init__(self) -> None:
        self.left_out: dict[str, str] = {}

    def _module(self, package: str) -> Any:
        if reason := lacking("torch", MODULES[package].partition(".")[0]):
            self.left_out[package] = reason
            return None
        return importlib.import_module(MODULES[package])

    def safetensors(self, path: Path, arrays: dict[str, Any]) -> Entrants:
        if not (package := self._module("safetensors")):
            return {}
        tensors = as_tensors(arrays)

        def load(backend: str) -> None:
            with package.safe_open(path, "pt", backend=backend) as file:
                for name in file.offset_keys():
                    tensors[name].copy_(file.get_tensor(name))

        return {f"safetensors, {backend}": functools.partial(load, backend) for backend in BACKENDS}

    def streamer(self, path: Path, arrays: dict[str, Any]) -> Entrants:
        if not (package := self._module("Run:ai")):
            return {}
        tensors = as_tensors(arrays)

        def load() -> None:
            with package.SafetensorsStreamer() as streamer:
                streamer.stream_file(str(path), owned=False)  # Lets it reuse its buffers.
                for name, tensor in streamer.get_tensors():
                    tensors[name].copy_(tensor)

        return {"Run:ai, default": load, "Run:ai, buffered": _set("RUNAI_STREAMER_FS_STRATEGY", "sync_buffered", load)}

    def fastsafetensors(self, path: Path, arrays: dict[str, Any]) -> Entrants:
        if not (package := self._module("fastsafetensors")):
            return {}
        tensors = as_tensors(arrays)

        def load() -> None:
            loader = package.ParallelLoader(None, [str(path)], nogds=True, use_tqdm_on_load=False,
                                            accumulate_resident=False, borrowed_tensors=True)  # Saves it a copy.
            for name, tensor in loader.iterate_weights():
                tensors[name].copy_(tensor)
            loader.close()

        return {"fastsafetensors, default": load,
                "fastsafetensors, buffered": _set("FASTSAFETENSORS_ODIRECT", "0", load)}

    def safetensors_shards(self, path: Path, parts: list[tuple[str, tuple[slice, ...], Any]]) -> Entrants:
        """Each part is a tensor's name, a key into it, and the array for those values."""
        if not (package := self._module("safetensors")):
            return {}
        tensors = as_tensors({place: array for place, (_, _, array) in enumerate(parts)})

        def load(backend: str) -> None:
            with package.safe_open(path, "pt", backend=backend) as file:
                for place, (name, key, _) in enumerate(parts):
                    tensors[place].copy_(file.get_slice(name)[key])

        return {f"safetensors, {backend}": functools.partial(load, backend) for backend in BACKENDS}

    def safetensors_new_arrays(self, path: Path) -> Entrants:
        """PyTorch's tensors from the backend "mmap" are left out: they are views of a file that has not been read."""
        if not (package := self._module("safetensors")):
            return {}
        for_numpy = importlib.import_module("safetensors.numpy")
        return {"safetensors, pread": functools.partial(package.load_file, path, backend="pread"),
                **{f"safetensors, NumPy, {backend}": functools.partial(for_numpy.load_file, path, backend=backend)
                   for backend in BACKENDS}}

    def safetensors_save(self, path: Path, arrays: dict[str, Any]) -> Entrants:
        if not (package := self._module("safetensors")):
            return {}
        tensors = as_tensors(arrays)

        def save() -> None:
            package.save_file(tensors, path)
            flush(path)

        return {"safetensors, fsync": save}

"""Made-up checkpoints of float32 whose every value is known, and control of the page cache. gpuferry has no part."""

from __future__ import annotations

import itertools
import json
import math
import os
import resource
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from figures import MIB, size_text
from turns import LeftOut

Shapes = dict[str, tuple[int, ...]]

LAYERS = 16
PERIOD = 1_000_003  # Of the values. It is a prime, so that a misplaced block of any usual size shows.


def language_model(size: int) -> Shapes:
    """147 tensors in Llama's proportions, from norms of a few KiB to embeddings of a twenty-fifth of the file each."""
    elements = size // 4
    width = math.isqrt(elements // (13 * LAYERS + 16)) // 32 * 32  # A layer has 13 squares of it, and an embedding 8.
    keys, inner = width // 4, width * 7 // 2
    layer = {"input_layernorm": (width,), "self_attn.q_proj": (width, width), "self_attn.k_proj": (keys, width),
             "self_attn.v_proj": (keys, width), "self_attn.o_proj": (width, width),
             "post_attention_layernorm": (width,), "mlp.gate_proj": (inner, width), "mlp.up_proj": (inner, width),
             "mlp.down_proj": (width, inner)}
    body = {f"model.layers.{n}.{name}.weight": shape for n in range(LAYERS) for name, shape in layer.items()}
    body["model.norm.weight"] = (width,)
    embedding = ((elements - sum(map(math.prod, body.values()))) // (2 * width), width)
    return {"model.embed_tokens.weight": embedding, **body, "lm_head.weight": embedding}


def adapters(size: int, count: int) -> Shapes:
    """Pairs of thin matrices of three ranks, a bias for each pair, and one vector that makes up the size."""
    kinds = [(rank, part) for rank in (4, 8, 16) for part in ("lora_A.weight", "lora_B.weight", "bias")]
    chosen = list(itertools.islice(itertools.cycle(kinds), count))
    width = max(1, size // 4 // sum(1 if part == "bias" else rank for rank, part in chosen))
    shapes: Shapes = {
        f"experts.{n // 3}.{part}": (width,) if part == "bias" else (rank, width) if "A" in part else (width, rank)
        for n, (rank, part) in enumerate(chosen[:-1])}
    return {**shapes, "router.bias": (size // 4 - sum(map(math.prod, shapes.values())),)}


def shard(name: str, shape: tuple[int, ...], rank: int, ranks: int) -> tuple[slice, ...]:
    """A rank's part under tensor parallelism: columns of the projections that end a block, or rows, or all a norm."""
    if len(shape) == 1:
        return (slice(None),)
    axis = int("o_proj" in name or "down_proj" in name)
    return (slice(None),) * axis + (slice(shape[axis] * rank // ranks, shape[axis] * (rank + 1) // ranks),)


def read_header(path: Path) -> tuple[dict[str, Any], int]:
    """The tensors of a .safetensors file, and where their data starts."""
    with open(path, "rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
    header.pop("__metadata__", None)
    return header, 8 + length


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def require_room(folder: Path, on_disk: int, in_memory: int) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    if shutil.disk_usage(folder).free < on_disk + 64 * MIB:
        raise LeftOut(f"it needs {size_text(on_disk)} of disk in {folder}")
    if memory < in_memory:
        raise LeftOut(f"it needs {size_text(in_memory)} of memory")


class Checkpoint:
    """The file's values repeat, so every tensor's are a view of one array that is little longer than the largest."""

    def __init__(self, path: Path, shapes: Shapes) -> None:
        self.path, self.shapes = path, dict(sorted(shapes.items()))  # As the safetensors package lays them out.
        counts = [math.prod(shape) for shape in self.shapes.values()]
        self.starts = dict(zip(self.shapes, itertools.accumulate(counts, initial=0), strict=False))
        self.nbytes = 4 * sum(counts)
        self.pattern = np.resize(np.random.default_rng(1).standard_normal(PERIOD, np.float32), PERIOD + max(counts))

    def values(self, name: str, pattern: Any = None) -> Any:
        """Of one tensor, from `pattern` if that is given: a copy of ours in other memory or of another type."""
        start, shape = self.starts[name] % PERIOD, self.shapes[name]
        return (self.pattern if pattern is None else pattern)[start:start + math.prod(shape)].reshape(shape)

    def is_in(self, arrays: dict[str, Any]) -> bool:
        """Whether those are its tensors, as anything that NumPy can read."""
        return arrays.keys() == self.shapes.keys() and \
            all(np.array_equal(np.asarray(array), self.values(name)) for name, array in arrays.items())

    def is_saved_as(self, path: Path) -> bool:
        header, start = read_header(path)
        data = np.memmap(path, np.uint8, "r", start)
        return all(entry["dtype"] == "F32" for entry in header.values()) and self.is_in(
            {name: data[slice(*entry["data_offsets"])].view(np.float32).reshape(entry["shape"])
             for name, entry in header.items()})

    def write(self) -> None:
        header = json.dumps({name: {"dtype": "F32", "shape": shape,
                                    "data_offsets": [4 * self.starts[name], 4 * (self.starts[name] + math.prod(shape))]}
                             for name, shape in self.shapes.items()}, separators=(",", ":")).encode()
        header += b" " * (-len(header) % 8)
        with open(self.path, "wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            for name in self.shapes:
                file.write(self.values(name))

    def make_cold(self) -> None:
        flush(self.path)
        with open(self.path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def make_warm(self) -> None:
        """Reads it afresh, since the size of the cache's pages depends on who brought them in."""
        self.make_cold()
        scratch = bytearray(MIB)
        with open(self.path, "rb", buffering=0) as file:
            while file.readinto(scratch):
                continue

    def make_freshly_cold(self) -> None:
        """A virtual machine gives memory that has been free for a while back to its host, and is slow to use it
        again. So the pages that the next reader gets have just been freed, whatever the last one did."""
        self.make_warm()
        self.make_cold()

    def require_disk(self) -> None:
        """Some file systems, such as tmpfs, have no cold files."""
        before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        self.make_warm()
        if 512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before) < self.nbytes // 2:
            raise LeftOut(f"a file in {self.path.parent.parent} cannot be dropped from the page cache")

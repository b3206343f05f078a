"""Splits a checkpoint over two devices, as bfloat16, and saves it back.

    python load_sharded.py CHECKPOINT OUTPUT [DEVICE DEVICE]

CHECKPOINT is a .safetensors file or the index.json of one in shards. To get GPT-2's smallest:

    hf download distilbert/distilgpt2 model.safetensors --local-dir .

As in tensor parallelism, each device gets half of the rows or columns of each matrix, and all of everything else. A
half goes from the file to its device in one converting copy. The default devices are the first two, or "host" twice.
"""

import sys
import time
from collections.abc import Mapping

import gpuferry as gf
import numpy as np

Part = tuple[slice, ...]
Tensors = Mapping[str, gf.DeviceArray]

BY_ROWS = "c_proj", "wte", "embed"  # GPT-2 keeps its weights as [inputs, outputs].


def part_of(name: str, shape: tuple[int, ...], rank: int) -> Part:
    """The key that selects what device `rank` holds."""
    if len(shape) != 2:
        return ()
    axis = 0 if any(word in name for word in BY_ROWS) else 1
    half = slice(shape[axis] * rank // 2, shape[axis] * (rank + 1) // 2)
    return (half,) if axis == 0 else (slice(None), half)


def type_for(tensor: gf.DeviceArray) -> np.dtype[np.generic]:
    return np.dtype(gf.bfloat16) if tensor.dtype in (np.float32, np.float16) else tensor.dtype


def load(weights: Tensors, rank: int, stream: gf.Stream) -> Tensors:
    return {name: stream.context.to_device(tensor[part_of(name, tensor.shape, rank)], stream, dtype=type_for(tensor))
            for name, tensor in weights.items()}


def save(path: str, weights: Tensors, shards: list[Tensors], streams: list[gf.Stream]) -> None:
    """Joins the halves on the host. The save follows both streams' copies, with no event between them."""
    joined = {name: gf.Context("host").device_array(tensor.shape, type_for(tensor)) for name, tensor in weights.items()}
    for rank, (shard, stream) in enumerate(zip(shards, streams, strict=True)):
        for name, whole in joined.items():
            if (part := part_of(name, whole.shape, rank)) or rank == 0:
                whole[part].copy_to_device(shard[name], stream)
    gf.save_safetensors(path, joined, streams[0], metadata={"format": "pt"})


def is_right(saved: gf.DeviceArray, original: gf.DeviceArray) -> bool:
    """By NumPy's own conversion. A NaN need only stay one."""
    got, expected = saved.copy_to_host(), original.copy_to_host().astype(type_for(original))
    return got.tobytes() == expected.tobytes() or np.array_equal(got.astype(float), expected.astype(float), True)


def run(checkpoint: str, output: str, devices: list[str]) -> list[str]:
    """Returns the names of the tensors that were saved wrongly."""
    weights = gf.open_safetensors(checkpoint)
    streams = [gf.Context(device).stream() for device in devices]
    start = time.perf_counter()
    shards = [load(weights, rank, stream) for rank, stream in enumerate(streams)]
    for device, shard, stream in zip(devices, shards, streams, strict=True):
        stream.synchronize()
        print(f"{device}: {len(shard)} tensors, {sum(tensor.nbytes for tensor in shard.values()) / 1e6:.1f} MB")
    loaded = time.perf_counter()
    save(output, weights, shards, streams)
    for stream in streams:
        stream.synchronize()
    print(f"loaded in {(loaded - start) * 1e3:.0f} ms, and saved in {(time.perf_counter() - loaded) * 1e3:.0f} ms")
    saved = gf.open_safetensors(output)
    return [name for name, tensor in weights.items() if not is_right(saved[name], tensor)]


def main() -> None:
    if len(sys.argv) not in (3, 5):
        sys.exit(__doc__)
    try:
        wrong = run(sys.argv[1], sys.argv[2], sys.argv[3:] or [*(device.name for device in gf.devices()), "host"][:2])
    except (gf.Error, OSError) as error:
        sys.exit(str(error))
    if wrong:
        sys.exit(f"these differ from NumPy's conversion: {', '.join(wrong)}")
    print("every value is equal")


if __name__ == "__main__":
    main()

"""Sends every tensor of a model to a device and back, and compares the bytes.

    python model_round_trip.py model.safetensors [DEVICE]

Without a DEVICE it takes the first GPU, and fails if there is none.
"""

import json
import sys
import time

import gpuferry as gf
import numpy as np
from numpy.typing import NDArray


def map_tensors(path: str) -> dict[str, NDArray[np.uint8]]:
    """The bytes of each tensor. A safetensors file starts with the length of a JSON table of where they are."""
    file = np.memmap(path, mode="r")
    end_of_header = 8 + int.from_bytes(file[:8].tobytes(), "little")
    if end_of_header > min(file.size, 100_000_000):
        raise ValueError("it is not a safetensors file")
    header = json.loads(file[8:end_of_header].tobytes())
    data, tensors = file[end_of_header:], {}
    for name, entry in header.items() if isinstance(header, dict) else ():
        match entry:
            case {"data_offsets": [int(begin), int(end)]} if 0 <= begin <= end <= data.size:
                tensors[name] = data[begin:end]
            case _ if name != "__metadata__":
                raise ValueError(f"it is damaged or cut short: it does not have the bytes of {name}")
    if not tensors:
        raise ValueError("it has no tensor")
    return tensors


def round_trip(tensors: dict[str, NDArray[np.uint8]], ctx: gf.Context) -> list[str]:
    """Returns the names of those that came back changed."""
    up, down = ctx.stream(), ctx.stream()
    size = sum(tensor.nbytes for tensor in tensors.values())
    start = time.perf_counter()
    # Each download follows its own upload, on another stream, with no event between them.
    on_device = {name: ctx.to_device(tensor, up) for name, tensor in tensors.items()}
    back = {name: array.copy_to_host(stream=down) for name, array in on_device.items()}
    ctx.synchronize()
    seconds = time.perf_counter() - start
    print(f"{len(tensors)} tensors, {size / 1e6:.1f} MB, to {ctx.device.name} ({ctx.device.model}) and back "
          f"in {seconds * 1e3:.0f} ms")
    return [name for name, tensor in tensors.items() if not np.array_equal(back[name], tensor)]


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        tensors = map_tensors(sys.argv[1])
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {sys.argv[1]}: {error}")
    try:
        changed = round_trip(tensors, gf.Context(sys.argv[2] if len(sys.argv) == 3 else "gpu"))
    except gf.Error as error:
        sys.exit(str(error))
    if changed:
        sys.exit(f"these came back changed: {', '.join(changed)}")
    print("every byte is equal")


if __name__ == "__main__":
    main()

"""Sends every tensor of a model from its file to a device and back to the host, and compares the bytes.

    python model_round_trip.py model.safetensors [DEVICE]

Without a DEVICE it takes the first GPU, and fails if there is none.
"""

import sys
import time

import gpuferry as gf


def round_trip(tensors: gf.Safetensors, ctx: gf.Context) -> list[str]:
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
    return [name for name, tensor in tensors.items() if back[name].tobytes() != tensor.copy_to_host().tobytes()]


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    try:
        if not (tensors := gf.open_safetensors(sys.argv[1])):
            sys.exit(f"cannot read {sys.argv[1]!r}: it has no tensor")
        changed = round_trip(tensors, gf.Context(sys.argv[2] if len(sys.argv) == 3 else "gpu"))
    except (gf.Error, OSError) as error:
        sys.exit(str(error))
    if changed:
        sys.exit(f"these came back changed: {', '.join(changed)}")
    print("every byte is equal")


if __name__ == "__main__":
    main()

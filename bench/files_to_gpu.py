#!/usr/bin/env python3
"""Loads a warm checkpoint into new arrays on a GPU, with the gpuferry package beside safetensors' load_file.

The two take turns, and each one's values are checked. Both keep their pools of device memory between turns. It
prints JSON in the form of `gpuferry bench --json`. Only a real CUDA device has the goal.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
from checkpoint import Checkpoint, language_model, require_room  # noqa: E402
from figures import size_text  # noqa: E402
from loaders import Entrants, lacking  # noqa: E402
from turns import LeftOut, WrongData, parse_options, rounds_for, take_turns  # noqa: E402

gf: Any = importlib.import_module("gpuferry")

GOAL = 2
PEER = "safetensors.torch.load_file"


def why_no_peer(device: Any) -> str:
    if "Simulated" in device.model or device.driver not in ("cuda", "host"):
        return "it needs a real CUDA device"
    if reason := lacking("torch", "safetensors"):
        return reason
    usable = device.driver == "host" or importlib.import_module("torch").cuda.is_available()
    return "" if usable else "PyTorch finds no CUDA device"


def with_gpuferry(ctx: Any, stream: Any, path: Path) -> dict[str, Any]:
    with stream.auto_synchronize():
        return {name: ctx.to_device(weight, stream) for name, weight in gf.open_safetensors(path).items()}


def with_safetensors(device: Any, path: Path) -> Any:
    torch, load_file = importlib.import_module("torch"), importlib.import_module("safetensors.torch").load_file
    if device.driver == "host":  # These are views of a file that has not been read.
        return {name: tensor.clone() for name, tensor in load_file(path).items()}
    try:
        tensors = load_file(path, device=device.name)
    except torch.cuda.OutOfMemoryError as error:
        raise LeftOut(error) from None
    torch.cuda.synchronize(device.name)
    return tensors


def measure(ctx: Any, folder: Path, size: int, rounds: int, with_peer: bool) -> dict[str, Any]:
    require_room(folder, size, 2 * size)
    checkpoint = Checkpoint(folder / "model.safetensors", language_model(size))
    checkpoint.write()
    checkpoint.make_warm()
    entrants: Entrants = {"gpuferry": functools.partial(with_gpuferry, ctx, ctx.stream(), checkpoint.path)}
    if with_peer:
        importlib.import_module("safetensors.torch")  # Before the timing.
        entrants[PEER] = functools.partial(with_safetensors, ctx.device, checkpoint.path)

    def is_right(name: str, arrays: dict[str, Any]) -> bool:
        return checkpoint.is_in({key: tensor.cpu() for key, tensor in arrays.items()} if name == PEER else arrays)

    speeds = {name: checkpoint.nbytes / statistics.median(times)
              for name, times in take_turns(entrants, rounds, is_right).items()}
    ratio = speeds["gpuferry"] / speeds[PEER] if with_peer else None
    has_goal = with_peer and ctx.device.driver == "cuda"
    return {"case": f"warm checkpoint of {size_text(size)}, from Python", "unit": "GB/s", "value": speeds["gpuferry"],
            "baseline": speeds.get(PEER), "baseline_name": PEER if with_peer else None, "ratio": ratio,
            "goal": {"at_least": GOAL} if has_goal else None, "met": ratio >= GOAL if ratio and has_goal else None}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("device", nargs="?", default="cuda:0", help="or host (default: %(default)s)")
    options = parse_options(parser)
    ctx = gf.Context(options.device)
    no_peer = why_no_peer(ctx.device)
    results, failures, left_out = [], [], [f"{PEER}: {no_peer}"] if no_peer else []
    for size in options.sizes:
        try:
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                results.append(measure(ctx, Path(folder), size, rounds_for(size, options.quick), not no_peer))
        except (LeftOut, gf.OutOfMemoryError) as reason:
            left_out.append(f"{size_text(size)}: {reason}")
        except (gf.Error, OSError, WrongData) as error:
            failures.append(f"{size_text(size)}: {error}")
    print(json.dumps({"devices": [{"results": results, "failures": failures, "left_out": left_out}]}, indent=2))
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())

"""Times entrants in turn, for the benchmarks of files."""

from __future__ import annotations

import argparse
import gc
import re
import time
from collections.abc import Callable, Collection
from typing import Any

from figures import GIB, KIB, MIB


class LeftOut(Exception):
    """Why this machine cannot measure a case."""


class WrongData(Exception):
    """An entrant's result is not what the file holds, or the reverse."""


def take_turns(entrants: dict[str, Callable[[], Any]], rounds: int, is_right: Callable[[str, Any], bool],
               clear: Callable[[], None] = lambda: None, prepare: Callable[[], None] = lambda: None,
               alternatives: Collection[str] = ()) -> dict[str, list[int]]:
    """Each entrant's nanoseconds, round by round. Each round starts one entrant later.

    `prepare` comes before every turn. In the first round, `clear` wipes what an earlier entrant made, and `is_right`
    is given the entrant's name and what it returned. None of the three is timed, nor is freeing that result.

    Only the fastest of `alternatives` matters, so one that takes over a second and twice as long gets no more turns.
    """
    names = list(entrants)
    samples: dict[str, list[int]] = {name: [] for name in names}
    for number in range(rounds):
        for name in names[number % len(names):] + names[:number % len(names)]:
            gc.collect()  # A mapping that is still alive would keep its file in the page cache.
            if number == 0:
                clear()
            prepare()
            start = time.perf_counter_ns()
            result = entrants[name]()
            samples[name].append(time.perf_counter_ns() - start)
            if number == 0 and not is_right(name, result):
                raise WrongData(f"{name} gave wrong data")
            del result
        limit = max(10 ** 9, 2 * min((min(samples[name]) for name in alternatives), default=0))
        names = [name for name in names if name not in alternatives or min(samples[name]) <= limit]
    return samples


def _sizes(text: str) -> list[int]:
    matches = [re.fullmatch(r"(\d+)([KMG])(?:IB)?", each.strip().upper()) for each in text.split(",")]
    sizes = [int(match[1]) * {"K": KIB, "M": MIB, "G": GIB}[match[2]] if match else 0 for match in matches]
    if min(sizes) < MIB:
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of sizes of at least 1M, such as 512M,5G")
    return sizes


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds those that the benchmarks share."""
    parser.add_argument("--sizes", type=_sizes, help="of the files (default: 512M,5G)")
    parser.add_argument("--folder", default=".", help="where they are made, and removed (default: this one)")
    parser.add_argument("--quick", action="store_true", help="small files and few rounds")
    options = parser.parse_args()
    options.sizes = options.sizes or ([2 * MIB] if options.quick else [512 * MIB, 5 * GIB])
    return options


def rounds_for(size: int, quick: bool) -> int:
    return 2 if quick else 7 if size <= GIB else 3

#!/usr/bin/env python3
"""Times a message between two ranks beside the same written by hand, and prints the goals as Markdown.

The two take turns, and each one's bytes are checked. The environment chooses MPI's transport: for Open MPI,
OMPI_MCA_btl=self,tcp in place of shared memory. The exit status is 1 if a case fails; a missed goal is no failure.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

sys.dont_write_bytecode = True
import goals  # noqa: E402

BY_HAND = "read, MPI, write"


@dataclass
class Case:
    title: str
    devices: list[str]
    goal: str
    baseline: str
    libraries: list[str] = field(default_factory=list)  # In the build folder, in place of the system's.
    environment: dict[str, str] = field(default_factory=dict)


def plan(device: str) -> dict[str, Case]:
    rate = str(10**9)
    return {
        "device": Case(f"{device} to {device}", [device, device], "≥ 1", BY_HAND),
        "throttled": Case("cuda to opencl, simulators throttled to 1 GB/s, not GPUs", ["cuda:0", "opencl:0"], "≥ 1.5",
                          BY_HAND, ["tests/vendor/libcuda.so.1", "tests/opencl_layer/current/libOpenCL.so.1"],
                          {"FERRY_SIM_COPY_RATE": rate, "FERRY_CL_COPY_RATE": rate, "FERRY_CL_DISCRETE": "1"}),
        "host": Case("host to host", ["host", "host"], "≥ 0.95", "plain MPI"),
    }


def measure(case: Case, options: argparse.Namespace) -> goals.Row:
    title = f"{options.size} between ranks, {case.title}"
    libraries = [options.build / library for library in case.libraries]
    if not all(library.exists() for library in libraries):
        return goals.Row(title, case.goal, "GB/s", case.baseline)
    folders = [*(str(library.parent) for library in libraries), os.environ.get("LD_LIBRARY_PATH")]
    command = [options.mpiexec, "-n", "2", options.build / "bin/ferry_bench_mpi", *case.devices, options.size,
               str(options.rounds)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True,
                          env={**os.environ, **case.environment, "LD_LIBRARY_PATH": ":".join(filter(None, folders))})
    if done.returncode != 0:
        sys.exit(f"FAILED: {title}")
    speeds = json.loads(done.stdout)
    return goals.row(title, case.goal, "GB/s", speeds["gpuferry"], case.baseline, speeds["by hand"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path, help="a build folder with the target `bench` built")
    parser.add_argument("--device", default="opencl:0", help="default: %(default)s")
    parser.add_argument("--only", choices=plan(""), action="append", help="a case to run; default: all")
    parser.add_argument("--size", default="256M", help="under 2G; default: %(default)s")
    parser.add_argument("--rounds", type=int, default=9, help="default: %(default)s")
    parser.add_argument("--mpiexec", default="mpiexec", metavar="PROGRAM", help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args()
    options.build = options.build.resolve()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (options.build / "bin/ferry_bench_mpi").is_file():
        parser.error(f"there is no bin/ferry_bench_mpi there; install MPI, and build `bench` in {options.build}")
    rows = [measure(case, options) for name, case in plan(options.device).items() if name in (options.only or [name])]
    print(json.dumps([asdict(row) for row in rows]) if options.json else goals.goal_table(rows))


if __name__ == "__main__":
    main()

"""A part of the check: one process with a time limit, and what became of it."""

from __future__ import annotations

import contextlib
import enum
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

MOST_LINES = 200  # Of one part's output.
stopping = threading.Event()  # Set on Ctrl-C: running parts are ended, and no other starts.


class Verdict(enum.Enum):
    PASSED = "passed"
    PARTLY_SKIPPED = "partly skipped"
    SKIPPED = "skipped"
    FAILED = "FAILED"
    NOT_REACHED = "NOT REACHED"


@dataclass
class Reading:
    """What a part's output tells beyond its exit status."""

    text: str
    results: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # The reasons.
    ran_anything: bool = True


@dataclass
class Process:
    status: int | None  # None if it had to be ended.
    out: str
    errors: str


def execute(command: list[str], limit: float) -> Process:
    """Runs it in a temporary folder, since this one may be read-only."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors, tempfile.TemporaryDirectory() as folder:
        try:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors, cwd=folder,
                                       start_new_session=True)
        except OSError as error:
            return Process(127, "", str(error))
        deadline = time.monotonic() + limit
        try:
            while process.poll() is None and time.monotonic() < deadline and not stopping.wait(0.02):
                continue
        finally:
            status = process.poll()
            if status is None:
                os.killpg(process.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck in a driver.
                    process.wait(2)
        out.seek(0)
        errors.seek(0)
        return Process(status, out.read().decode(errors="replace"), errors.read().decode(errors="replace"))


@dataclass
class Part:
    name: str
    command: list[str]
    read: Callable[[str], Reading] = Reading  # Raises ValueError or KeyError if the output makes no sense.
    skip: str = ""  # Why it cannot run here.
    measures: bool = False  # Then nothing else may run meanwhile.
    good_statuses: tuple[int, ...] = (0,)

    verdict: Verdict = Verdict.NOT_REACHED
    reason: str = ""
    seconds: float = 0
    output: str = ""
    results: list[dict[str, Any]] = field(default_factory=list)

    def run(self, limit: float, time_left: float) -> None:
        if self.skip:
            self.verdict, self.reason = Verdict.SKIPPED, self.skip
            return
        if time_left <= 0 or stopping.is_set():
            return
        start = time.monotonic()
        process = execute(self.command, min(limit, time_left))
        self.seconds = time.monotonic() - start
        try:
            reading: Reading | None = self.read(process.out)
        except (ValueError, KeyError):
            reading = None

        lines = f"{reading.text if reading else process.out}\n{process.errors}".strip().splitlines()
        if len(lines) > MOST_LINES:
            lines[MOST_LINES // 2:-MOST_LINES // 2] = ["[...]"]
        self.output = "\n".join(lines)
        self.results = reading.results if reading else []
        if process.status is None and (stopping.is_set() or time_left < limit):
            self.reason = "the check ended while it ran"
        else:
            self.verdict, self.reason = self._judge(process.status, reading)

    def _judge(self, status: int | None, reading: Reading | None) -> tuple[Verdict, str]:
        if status is None:
            return Verdict.FAILED, f"timed out after {self.seconds:.0f} s"
        if status not in self.good_statuses:
            return Verdict.FAILED, f"status {status}" if status > 0 else f"crashed with signal {-status}"
        if not reading or not (reading.ran_anything or reading.skipped):
            return Verdict.FAILED, "its output shows no result"
        if reading.skipped:
            more = f" (and {len(reading.skipped) - 1} more)" if len(reading.skipped) > 1 else ""
            return Verdict.PARTLY_SKIPPED if reading.ran_anything else Verdict.SKIPPED, reading.skipped[0][:200] + more
        return Verdict.PASSED, ""

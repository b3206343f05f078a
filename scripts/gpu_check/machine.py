"""What there is to test with: the build or the bundle, this Python's packages, and the device."""

from __future__ import annotations

import contextlib
import importlib.machinery
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from .part import execute

_HOLDER = Path(__file__).resolve().parents[1]
BUNDLE_MARK = "gpu-check-bundle"  # An empty file.
IS_BUNDLE = (_HOLDER / BUNDLE_MARK).is_file()
ROOT = _HOLDER if IS_BUNDLE else _HOLDER.parent  # It has bench/, examples/ and tests/.


def find_build(chosen: str | None) -> Path:
    folders = [Path(chosen)] if chosen else [ROOT] if IS_BUNDLE else [Path.cwd(), *sorted(ROOT.glob("build*"))]
    folders.sort(key=lambda folder: folder.name != "build-test")
    for folder in folders:
        if (folder / "bin/gpuferry").is_file() and (chosen or (folder / "bin/ferry_conformance").is_file()):
            return folder.resolve()
    sys.exit(f"gpu-check: found no bin/gpuferry and bin/ferry_conformance in {', '.join(map(str, folders))}; "
             "build with scripts/test, or give --build")


def lacking(*modules: str) -> str:
    """Why a part that needs those cannot run, or ""."""
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return f"{sys.executable} has no {' and no '.join(missing)}" if missing else ""


def _is_installed(distribution: str) -> bool:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return bool(importlib.metadata.version(distribution))
    return False


def _prepend(variable: str, *folders: Path) -> None:
    os.environ[variable] = ":".join(filter(None, [*map(str, folders), os.environ.get(variable)]))


class Machine:
    """Making one sets up the environment that the parts inherit."""

    def __init__(self, build: Path, wanted: str, limit: float) -> None:
        self._links = tempfile.TemporaryDirectory()
        self.root, self.build = self._plainly_named(ROOT, "root"), self._plainly_named(build, "build")
        self.gpuferry = str(self.build / "bin/gpuferry")
        self._set_environment(limit)
        self.device = self._find_device(wanted, limit)
        self.name: str = self.device["name"] if self.device else wanted
        self.is_simulated = self.device is not None and "Simulated" in self.device["model"]
        os.environ["FERRY_TEST_DEVICES"] = os.environ["FERRY_TEST_ONLY"] = ",".join(dict.fromkeys([self.name, "host"]))

    def why_no_package(self) -> str:
        """Why this Python cannot use the build's gpuferry package, or ""."""
        module = self.build / f"python/gpuferry/_core{importlib.machinery.EXTENSION_SUFFIXES[0]}"
        if not (sys.version_info >= (3, 12) if IS_BUNDLE else module.is_file()):
            return f"there is no gpuferry package for Python {platform.python_version()}"
        return lacking("numpy") or ("" if IS_BUNDLE else lacking("ml_dtypes"))

    def _plainly_named(self, folder: Path, name: str) -> Path:
        """PYTHONPATH cannot hold a colon, nor pytest's arguments a bracket."""
        if not re.search(r"[:\[\]]", str(folder)):
            return folder
        link = Path(self._links.name, name)
        link.symlink_to(folder)
        return link

    def _set_environment(self, limit: float) -> None:
        for program in (self.build / "bin").iterdir() if IS_BUNDLE else ():
            with contextlib.suppress(OSError):  # Some ways to copy a folder lose its modes.
                program.chmod(0o755)
        os.environ.pop("CI", None)  # With it, tests fail where they would say what they skip.
        os.environ.pop("PYTEST_ADDOPTS", None)
        os.environ.update(PYTHONDONTWRITEBYTECODE="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        # The machine's own release of a dependency is the one that its frameworks need.
        carried = [folder for folder in self.build.glob("dependencies/*") if not _is_installed(folder.name)]
        _prepend("PYTHONPATH", self.build / "python", *carried)
        if not self.why_no_package():
            code = "import json, gpuferry._installation as i; print(json.dumps(i.environment_for_programs()))"
            with contextlib.suppress(ValueError):  # The parts in Python show why.
                os.environ.update(json.loads(execute([sys.executable, "-c", code], limit).out))

    def _find_device(self, wanted: str, limit: float) -> dict[str, Any] | None:
        """By any name that the library takes, such as "gpu", "cuda", "CUDA0" and "cpu"."""
        match = re.fullmatch(r"([a-z]+)\s*:?\s*([0-9]*)", wanted.strip().lower())
        try:
            devices = json.loads(execute([self.gpuferry, "info", "--json"], limit).out)["devices"]
        except (ValueError, KeyError):
            return None  # The part "info" shows why.
        if not match:
            return None
        if match[1] == "gpu":
            devices = [each for each in devices if each["is_gpu"]]
        driver = devices[0]["driver"] if match[1] == "gpu" and devices else match[1].replace("cpu", "host")
        return dict(enumerate(each for each in devices if each["driver"] == driver)).get(int(match[2] or 0))

    def describe(self) -> list[str]:
        def read(path: str) -> str:
            with contextlib.suppress(OSError):
                return Path(path).read_text().strip()
            return ""

        cpu = re.search(r"model name\s*: (.*)", read("/proc/cpuinfo"))
        settings = [f"{key}={value}" for key, value in sorted(os.environ.items())
                    if key.startswith("FERRY_") or key.endswith("_VISIBLE_DEVICES")]
        lines = [f"- Date: {time.strftime('%Y-%m-%d %H:%M %Z')}",
                 f"- System: {platform.platform()}, Python {platform.python_version()}",
                 f"- CPU: {cpu[1] if cpu else 'unknown'}, {len(os.sched_getaffinity(0))} cores, "
                 f"NUMA nodes {read('/sys/devices/system/node/online') or 'unknown'}",
                 f"- Settings: {' '.join(settings)}"]
        if not self.device:
            return lines + ["", f'**The GPU was not found: there is no "{self.name}". See the part "info".**']
        node = read(f"/sys/bus/pci/devices/{self.device['pci']}/numa_node") or "unknown"
        lines.append(f"- Device: {self.name}, {self.device['model']}, {self.device['arch']}, NUMA node {node}")
        if self.is_simulated:
            lines += ["", "**This device is a simulator. Every timing below is a simulator's, and none is a GPU's.**"]
        return lines

"""Makes the bundle: a folder of plain files that runs the check on a machine with Python 3.12 and no network."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from .machine import BUNDLE_MARK, IS_BUNDLE, ROOT

TEST_PROGRAMS = ["ferry_conformance", "ferry_model", "ferry_native_cuda", "ferry_sharing"]
SOURCES = ["bench/arrays.py", "bench/beside_torch.py", "bench/files_to_gpu.py", "bench/checkpoint.py",
           "bench/figures.py", "bench/loaders.py", "bench/turns.py", "examples/kv_offload.py",
           "examples/model_round_trip.py", "tests/python/*.py", "tests/python/pytest.ini", "LICENSE"]
THE_MACHINES_OWN = re.compile(r"numpy|mpi4py|nvidia-.*")  # Of the package's dependencies.
PYTHON_VERSIONS = ["3.12", "3.13", "3.14"]
MOST_BYTES = 40 << 20


def _output_of(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(f"gpu-check: {Path(command[0]).name} failed, so nothing was packed")
    return result.stdout.strip()


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def _add_dependency(folder: Path, requirement: str) -> None:
    """A compiled module has its Python's version in its name, so one folder holds those of several."""
    for version in PYTHON_VERSIONS:
        with tempfile.TemporaryDirectory() as temporary:
            _output_of(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile",
                       "--root-user-action=ignore", "--only-binary=:all:", f"--python-version={version}",
                       "--target", temporary, requirement)
            shutil.copytree(temporary, folder, dirs_exist_ok=True)
        if not any(folder.rglob("*.cpython-*.so")):
            return


def _add_package(bundle: Path, wheel: Path) -> None:
    """The wheel's own library and command serve the test programs too, so the check is of what users get."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(bundle / "python")
    package = bundle / "python/gpuferry"
    (package / "bin/gpuferry").chmod(0o755)
    for name in "bin/gpuferry", "lib/libgpuferry.so.0":
        _copy(package / name, bundle / name)

    metadata, = (bundle / "python").glob("*.dist-info/METADATA")
    for requirement, name in re.findall(r"(?m)^Requires-Dist: (([\w.-]+)[^;\n]*)", metadata.read_text()):
        if not THE_MACHINES_OWN.fullmatch(name):
            _add_dependency(bundle / "dependencies" / name, requirement)


def _fill(bundle: Path, build: Path, wheel: Path) -> None:
    _add_package(bundle, wheel)
    baseline, = re.findall(r"(?m)^safetensors==.*", (ROOT / "bench/loaders.txt").read_text())
    _add_dependency(bundle / "dependencies/safetensors", baseline)  # For the part bench.files.
    (bundle / BUNDLE_MARK).touch()
    for name in TEST_PROGRAMS:
        _output_of("strip", "-o", bundle / "bin" / name, build / "bin" / name)
    for path in (path for pattern in SOURCES for path in ROOT.glob(pattern)):
        _copy(path, bundle / path.relative_to(ROOT))
    for path in ROOT / "scripts/gpu-check", *Path(__file__).parent.glob("*.py"):
        _copy(path, bundle / path.resolve().relative_to(ROOT / "scripts"))


def pack(folder: Path, build: str | None, wheel: Path | None) -> None:
    if IS_BUNDLE:
        sys.exit("gpu-check: this is a bundle already; copy its folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / BUNDLE_MARK).is_file():
            sys.exit(f"gpu-check: {folder} is not empty and holds no earlier bundle; name another folder")
        with tempfile.TemporaryDirectory() as temporary:
            built = Path(build or _output_of(Path(__file__).with_name("build.sh")))
            bundle = Path(temporary, "bundle")
            _fill(bundle, built, wheel or Path(_output_of(ROOT / "scripts/wheel", temporary)))
            size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
            if size >= MOST_BYTES:
                sys.exit(f"gpu-check: the bundle would have {size >> 20} MiB, and the limit is {MOST_BYTES >> 20}; "
                         "pack a Release build")
            for entry in bundle.iterdir():  # Whatever else is in the folder, such as a report, stays.
                if (folder / entry.name).is_dir():
                    shutil.rmtree(folder / entry.name)
                shutil.move(os.fspath(entry), folder / entry.name)
    except (OSError, zipfile.BadZipFile) as error:
        sys.exit(f"gpu-check: cannot pack: {error}")
    command = shlex.join(["python3", str(folder / "gpu-check")])
    print(f"Packed {size / 2**20:.1f} MiB. On the machine with the GPU, run: {command}")

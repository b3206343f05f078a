"""Where pip has put things: this package's own files, and the vendors' libraries of other packages."""

import contextlib
import ctypes
import glob
import importlib
import os
import sys
from pathlib import Path

PACKAGE = Path(__file__).absolute().parent


def get_include() -> str:
    """The folder to give a C compiler, for `#include <gpuferry/ferry.h>`. The library is in ../lib from there."""
    return str(PACKAGE / "include")


def _in_packages(*patterns: str) -> list[Path]:
    """Like `import`, it passes over entries of sys.path that are no text or cannot be read."""
    folders = [glob.escape(folder or ".") for folder in sys.path if isinstance(folder, str)]
    return [Path(path) for folder in folders for each in patterns for path in sorted(glob.glob(f"{folder}/{each}"))]


def _packaged_rocr() -> Path | None:
    """The ROCr that PyTorch for ROCm will load, unless the user has chosen one."""
    if os.environ.get("FERRY_HSA_LIBRARY", "").strip():
        return None
    found = _in_packages("torch/lib/libhsa-runtime64.so*", "_rocm_sdk_core/lib/libhsa-runtime64.so*")
    return found[0].absolute() if found else None


def load_rocr() -> None:
    """The library takes a ROCr that is loaded already. With any other, PyTorch's own would later find no GPU."""
    if path := _packaged_rocr():
        with contextlib.suppress(OSError):  # PyTorch cannot load it either.
            ctypes.CDLL(str(path))


def _packaged_nvrtcs() -> list[Path]:
    """Every release, since only the library knows which of them the driver can use."""
    found = _in_packages("nvidia/*/lib/libnvrtc.so.*", "torch/lib/libnvrtc.so.*")
    with contextlib.suppress(ImportError, RuntimeError):  # It also knows conda's folders, and the toolkit's.
        if path := importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("nvrtc").abs_path:
            found.append(Path(path))
    return [path.absolute() for path in found]


def load_nvrtc() -> None:
    """The library asks for NVRTC by its bare name, and NVRTC for its built-ins. Once loaded, they are found."""
    for nvrtc in _packaged_nvrtcs():
        for path in *nvrtc.parent.glob("libnvrtc-builtins.so.*"), nvrtc:
            with contextlib.suppress(OSError):  # The library then says that there is none.
                ctypes.CDLL(str(path))


def environment_for_programs() -> dict[str, str]:
    """What lets a C program find those same libraries."""
    settings = {}
    if rocr := _packaged_rocr():
        settings["FERRY_HSA_LIBRARY"] = str(rocr)
    if folders := dict.fromkeys(str(path.parent) for path in _packaged_nvrtcs()):
        settings["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))
    return settings

"""Checks a gpuferry that pip has installed. The arguments are the devices that it must have."""

import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import gpuferry as gf


def loaded(name):
    return {line.split()[-1] for line in open("/proc/self/maps") if name in line}


package = Path(gf.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert gf.__version__ == importlib.metadata.version("gpuferry") == os.environ["FERRY_VERSION"]
assert (package / "py.typed").is_file() and (package / "_core.pyi").is_file()
assert loaded("libgpuferry") == {str((package / "lib/libgpuferry.so.0").resolve())}
assert not loaded("libmpi")

info = subprocess.check_output([Path(sys.prefix, "bin/gpuferry"), "info"], text=True)
assert f"gpuferry {gf.__version__}" in info and "built with" not in info, info
for name in sys.argv[1:]:
    assert name in info
    assert gf.Context(name).to_device([1, 2, 3])[1:].copy_to_host().tolist() == [2, 3]

library = Path(gf.get_include(), "../lib").resolve()
subprocess.check_call([os.environ["CC"], f"{os.environ['FERRY_SOURCE_DIR']}/examples/hello.c", f"-I{gf.get_include()}",
                       library / "libgpuferry.so.0", f"-Wl,-rpath,{library}", "-o", "hello"])
assert subprocess.check_output("./hello", text=True) == "There and back again\n"

assert (package / "lib/libgpuferry_mpi.so.0").exists() == bool(os.environ.get("FERRY_HAS_MPI"))
if os.environ.get("FERRY_HAS_MPI"):
    importlib.import_module("gpuferry.mpi")
    assert loaded("libgpuferry_mpi") == {str((package / "lib/libgpuferry_mpi.so.0").resolve())}

"""Beside a PyTorch for ROCm, over the mock of /dev/kfd."""

import os
from pathlib import Path

import pytest
from support import run_python

if "FERRY_KFD_TOPOLOGY" not in os.environ:
    pytest.skip("the mock of /dev/kfd is not in use", allow_module_level=True)

ROCR = Path(os.environ["FERRY_HSA_LIBRARY"])


@pytest.fixture
def beside_torch(tmp_path):
    """The environment of a user whose PyTorch has its own ROCr, under the name that the real one gives it."""
    folder = tmp_path / "torch/lib"
    folder.mkdir(parents=True)
    (folder / "libhsa-runtime64.so").write_bytes(ROCR.read_bytes())
    for library in ROCR.parent.glob("*.so.*"):
        if not library.name.startswith("libhsa"):
            (folder / library.name).symlink_to(library)
    (folder.parent / "__init__.py").write_text(
        "import ctypes\nrocr = ctypes.CDLL(__path__[0] + '/lib/libhsa-runtime64.so')\nassert rocr.hsa_init() == 0\n")
    return {"FERRY_HSA_LIBRARY": "", "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{tmp_path}"}


@pytest.mark.parametrize("first", ["", "import torch"])
def test_there_is_one_rocr_whichever_comes_first(beside_torch, first):
    run_python(f"""
        {first}
        import gpuferry as gf
        ctx = gf.Context()
        import torch
        assert ctx.device.name == "hsa:0" and ctx.device.is_gpu
        assert ctx.to_device([1, 2]).copy_to_host().tolist() == [1, 2]
        loaded = {{line.split()[-1] for line in open("/proc/self/maps") if "libhsa-runtime64" in line}}
        assert loaded == {{torch.__path__[0] + "/lib/libhsa-runtime64.so"}}, loaded
        """, **beside_torch)


def test_the_command_takes_that_rocr_too(beside_torch):
    output = run_python("import sys; sys.argv[1:] = ['info']; from gpuferry.__main__ import main; main()",
                        **beside_torch).stdout
    assert "Simulated AMD GPU" in output


def test_the_dlpack_id_is_hips():
    run_python("""
        import gpuferry as gf
        ctx = gf.Context("gpu")
        assert ctx.device.pci == "0000:02:00.0"
        assert ctx.to_device([1]).__dlpack_device__() == (10, 0)
        """, HIP_VISIBLE_DEVICES="1")

"""Runs the built programs. CMakeLists.txt sets the environment that says where they are."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parents[2]
PROGRAM_DIR = Path(os.environ["FERRY_PROGRAM_DIR"])
EXPECTED_DEVICES = os.environ["FERRY_TEST_DEVICES"].split(",")
HAVE_NVRTC = bool(os.environ.get("FERRY_TEST_NVRTC"))
KERNEL_DEVICES = [name for name in EXPECTED_DEVICES if HAVE_NVRTC or not name.startswith("cuda")]
ROUTES = {"device", "peer", "dma", "direct", "mapped", "host", "staged"}


def preloading(path):
    # LD_PRELOAD cannot hold a path with a space, and ASan would object to anything loaded ahead of it.
    folder, name = os.path.split(path)
    return {"LD_PRELOAD": name, "LD_LIBRARY_PATH": folder + ":" + os.environ["LD_LIBRARY_PATH"],
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}


LOSSY_COPIES = preloading(os.environ["FERRY_LOSSY_COPIES"])
LOST_LAUNCHES = preloading(os.environ["FERRY_LOST_LAUNCHES"])
NO_C_COMPILER = {"FERRY_CC": "no-such-compiler"}

needs_cuda = unittest.skipUnless("cuda:0" in EXPECTED_DEVICES, "built without the CUDA headers")
needs_nvrtc = unittest.skipUnless(HAVE_NVRTC, "there is no NVRTC to test with")
needs_hsa = unittest.skipUnless("hsa:0" in EXPECTED_DEVICES, "there is no ROCr to test on")
needs_opencl = unittest.skipUnless("opencl:0" in EXPECTED_DEVICES, "built without the OpenCL headers")


class ProgramTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_program(self, program, *arguments, status=0, env=None, **options):
        """Runs a built program, or one given by its full path, in self.folder, and checks its status."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        result = subprocess.run([PROGRAM_DIR / program, *arguments], cwd=self.folder, encoding="utf-8",
                                env={**os.environ, **(env or {})}, timeout=1000, **options)
        self.assertEqual(result.returncode, status, f"{result.args}\n{result.stdout}\n{result.stderr}")
        return result

    def gpuferry(self, *arguments, **options):
        return self.run_program("gpuferry", *arguments, **options)

    def gpuferry_json(self, *arguments, **options):
        return json.loads(self.gpuferry(*arguments, "--json", **options).stdout)

    def device_names(self):
        names = [device["name"] for device in self.gpuferry_json("info")["devices"]]
        self.assertLessEqual(set(EXPECTED_DEVICES), set(names))
        return names

    def host_only(self):
        """The environment of a machine with no CUDA device, no ROCm kernel driver and no OpenCL platform."""
        vendors = self.folder / "no vendors"
        vendors.mkdir(exist_ok=True)
        return {"OCL_ICD_VENDORS": str(vendors), "FERRY_SIM_DEVICES": "0", "CUDA_VISIBLE_DEVICES": "",
                "FERRY_HSA_NO_KFD": "1"}

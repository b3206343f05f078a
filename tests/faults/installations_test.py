"""Broken installations: each is a line in `gpuferry info`, and the other drivers work."""

import os
import shutil
import unittest

from programs import ProgramTest, needs_cuda

needs_layer = unittest.skipUnless("FERRY_OPENCL_LAYER" in os.environ, "the OpenCL test layer was not built")


def first_on_path(folder):
    return {"LD_LIBRARY_PATH": f"{folder}:{os.environ['LD_LIBRARY_PATH']}"}


def layer(switch):
    return {**first_on_path(os.environ["FERRY_OPENCL_LAYER"]), switch: "1"}


class DefaultDevice(ProgramTest):
    """With no name, a program gets a GPU, or the host if there is none, but never the host beside a broken GPU."""

    def environment(self, **changes):
        return {"OCL_ICD_VENDORS": str(self.folder), "FERRY_HSA_NO_KFD": "1", **changes}

    @needs_cuda
    def test_a_gpu_that_cannot_be_used_is_an_error_with_the_cause_and_the_way_out(self):
        for cause, broken in [("does not match the kernel", {"FERRY_SIM_INIT_RESULT": "803"}),
                              ("does not match the kernel", {"FERRY_SIM_INIT_RESULT": "804"}),
                              (r"cuInit: .*\(999\)", {"FERRY_SIM_INIT_RESULT": "999"}),
                              ("too old", {"FERRY_SIM_DRIVER_VERSION": "11030"})]:
            with self.subTest(broken):
                env, complaint = self.environment(**broken), f"cannot be used: cuda .*{cause}.*FERRY_DEVICE=host"
                self.assertRegex(self.run_program("hello", env=env, status=1).stdout, complaint)
                self.assertRegex(self.gpuferry("check", env=env, status=1).stdout, complaint)
                self.run_program("hello", env={**env, "FERRY_DEVICE": "host"})
                self.gpuferry("check", env={**env, "FERRY_DEVICE": "host"})
                self.gpuferry("check", "host", env=env)

    @needs_cuda
    def test_no_gpu_a_stub_and_hidden_gpus_leave_the_host(self):
        for absent in [{"FERRY_SIM_DEVICES": "0"}, {"FERRY_SIM_INIT_RESULT": "100"}, {"FERRY_SIM_INIT_RESULT": "34"},
                       {"FERRY_SIM_INIT_RESULT": "803", "CUDA_VISIBLE_DEVICES": ""},
                       {"FERRY_SIM_INIT_RESULT": "803", "CUDA_VISIBLE_DEVICES": "-1"}]:
            with self.subTest(absent):
                env = self.environment(**absent)
                self.assertIn("The default device is host", self.gpuferry("check", env=env).stdout)
                self.assertRegex(self.gpuferry("check", "gpu", env=env, status=1).stderr, r"cuda \(.*hsa \(.*opencl \(")


class BrokenInstallation(ProgramTest):
    def assert_reported(self, name, reason, env, keeps_devices=False):
        """The driver's line gives the reason, and the other drivers keep their devices, which work."""
        expected = [device for device in self.device_names() if keeps_devices or not device.startswith(name)]
        info = self.gpuferry_json("info", env=env)
        self.assertEqual([device["name"] for device in info["devices"]], expected)
        problem, = (driver["problem"] for driver in info["drivers"] if driver["name"] == name)
        self.assertRegex(problem, reason)
        lines = [line for line in self.gpuferry("info", env=env).stdout.splitlines() if problem in line]
        self.assertEqual([line.split()[0].rstrip(":") for line in lines], [name])
        self.gpuferry("check", *(device for device in expected if not device.endswith(":1")), env=env)

    @needs_cuda
    def test_a_stub_libcuda(self):
        self.assert_reported("cuda", "stub", {"FERRY_SIM_INIT_RESULT": "34"})

    @needs_cuda
    def test_a_libcuda_that_does_not_match_the_kernel(self):
        self.assert_reported("cuda", "does not match", {"FERRY_SIM_INIT_RESULT": "803"})

    @needs_cuda
    def test_a_cuda_driver_that_lacks_a_function(self):
        self.assert_reported("cuda", "no cuMemcpyPeerAsync.*too old", {"FERRY_SIM_HIDE": "cuMemcpyPeerAsync"})

    @needs_cuda
    def test_a_cuda_driver_older_than_11_4(self):
        self.assert_reported("cuda", r"too old.*11\.4", {"FERRY_SIM_DRIVER_VERSION": "11030"})

    @needs_cuda
    @needs_layer
    def test_a_libcuda_from_before_cuGetProcAddress(self):
        (self.folder / "libcuda.so.1").symlink_to(os.environ["FERRY_FAILING_ICD"])  # Any library will do.
        self.assert_reported("cuda", "no cuGetProcAddress.*too old", first_on_path(self.folder))

    @needs_layer
    def test_an_opencl_1_1_loader(self):
        self.assert_reported("opencl", r"no clEnqueue\w+.*too old",
                             first_on_path(os.environ["FERRY_OLD_LOADER"]))

    @needs_layer
    def test_no_opencl_platform(self):
        self.assert_reported("opencl", "no OpenCL platform is", {"OCL_ICD_VENDORS": str(self.folder)})

    @needs_layer
    def test_no_opencl_device(self):
        self.assert_reported("opencl", "no OpenCL platform has a device", layer("FERRY_CL_NO_DEVICE"))

    @needs_layer
    def test_a_platform_that_answers_nothing_hides_no_other(self):
        self.assert_reported("opencl", "platform 0 is left out: clGetPlatformInfo",
                             layer("FERRY_CL_BROKEN_PLATFORM"), keeps_devices=True)

    @needs_layer
    def test_an_icd_that_fails_hides_no_other(self):
        vendors = self.folder / "vendors"
        shutil.copytree(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors"), vendors)
        (vendors / "failing.icd").write_text(os.environ["FERRY_FAILING_ICD"] + "\n")
        (vendors / "uninstalled.icd").write_text(f"{self.folder}/missing.so\n")
        self.assert_reported("opencl", "left out: clGetDeviceIDs: CL_OUT_OF_RESOURCES",
                             {"OCL_ICD_VENDORS": str(vendors)}, keeps_devices=True)

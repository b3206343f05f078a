"""Which ROCr and which GPUs a process gets, and what it is told if it can use none."""

import os
from pathlib import Path

from programs import ProgramTest

FIRST, SECOND = "0000:01:00.0", "0000:02:00.0"
ROCR = Path(os.environ["FERRY_HSA_LIBRARY"])


class Installation(ProgramTest):
    def gpus(self, **env):
        return [device["pci"] for device in self.gpuferry_json("info", env=env)["devices"] if device["is_gpu"]]

    def test_the_gpus_are_hips_in_hips_order(self):
        for value, expected in {"1": [SECOND], "1,0": [SECOND, FIRST], "0,0,1": [FIRST, SECOND], "1,7,0": [SECOND],
                                "GPU-123456789abcdef2,0": [SECOND, FIRST], "-1": [], "": [], "01": []}.items():
            for variable in "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES":
                with self.subTest(variable=variable, value=value):
                    self.assertEqual(self.gpus(**{variable: value}), expected)
        self.assertEqual(self.gpus(), [FIRST, SECOND])
        self.assertEqual(self.gpus(HIP_VISIBLE_DEVICES="0", CUDA_VISIBLE_DEVICES="1"), [FIRST])
        self.assertEqual(self.gpus(ROCR_VISIBLE_DEVICES="1,0", HIP_VISIBLE_DEVICES="1"), [FIRST])

    def test_every_pair_passes_the_check_with_and_without_svm(self):
        for svm in "0", "1":
            output = self.gpuferry("check", env={"HSA_USE_SVM": svm}).stdout
            self.assertIn("16 of 16 pairs passed", output)
            self.assertIn("The default device is hsa:0", output)

    def test_the_benchmarks_baselines_work_on_each_kind_of_agent(self):
        for name in "hsa:0", "hsa:1":
            device, = self.gpuferry_json("bench", name, "--quick", "--size", "1M", "--case", "large copies",
                                         env={"HIP_VISIBLE_DEVICES": "1", "HSA_USE_SVM": "0"})["devices"]
            self.assertEqual(device["results"][0]["baseline_name"], "hsa_amd_memory_async_copy")

    def test_a_gpu_that_may_not_be_opened_is_an_error(self):
        denied = {"FERRY_KFD_DENY": "1"}
        complaint = "/dev/kfd cannot be opened .Permission denied.*render.*FERRY_DEVICE=host"
        self.assertRegex(self.run_program("hello", env=denied, status=1).stdout, complaint)
        self.assertRegex(self.gpuferry("check", env=denied, status=1).stdout, complaint)
        self.run_program("hello", env={**denied, "FERRY_DEVICE": "host"})

    def test_a_gpu_that_rocr_does_not_know_is_an_error(self):
        unknown = {"FERRY_KFD_TOPOLOGY": str(Path(os.environ["FERRY_KFD_TOPOLOGY"]).with_name("unknown_gpu"))}
        self.assertRegex(self.run_program("hello", env=unknown, status=1).stdout, "ROCr lists none.*FERRY_DEVICE=host")
        self.run_program("hello", env={**unknown, "HIP_VISIBLE_DEVICES": "-1"})

    def test_a_rocr_that_cannot_be_loaded_is_an_error(self):
        (self.folder / ROCR.name).write_bytes(ROCR.read_bytes().replace(b"libnuma.so.1", b"libnone.so.1"))
        env = {"FERRY_HSA_LIBRARY": "", "LD_LIBRARY_PATH": f"{self.folder}:{os.environ['LD_LIBRARY_PATH']}"}
        if Path("/opt/rocm").exists():
            self.skipTest("the ROCr in /opt/rocm would be taken instead")
        self.assertRegex(self.run_program("hello", env=env, status=1).stdout, "libnone.so.1.*FERRY_DEVICE=host")

    def test_hidden_gpus_leave_the_host(self):
        for variable in "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES":
            for more in {}, {"FERRY_KFD_DENY": "1"}:
                output = self.gpuferry("check", env={variable: "-1", **more}).stdout
                self.assertIn("The default device is host", output)

    def test_rocr_is_found_in_rocm_path(self):
        (self.folder / ROCR.name).touch()  # So the loader's path has none that works.
        env = {"FERRY_HSA_LIBRARY": "", "LD_LIBRARY_PATH": f"{self.folder}:{os.environ['LD_LIBRARY_PATH']}"}
        self.assertEqual(self.gpus(**env, ROCM_PATH=str(ROCR.parents[1])), [FIRST, SECOND])
        if not Path("/opt/rocm").exists():  # Without ROCr, an AMD GPU does not count.
            self.assertIn("The default device is host", self.gpuferry("check", env=env).stdout)

    def test_a_rocr_that_is_loaded_already_is_the_one_used(self):
        preloaded = {"FERRY_HSA_LIBRARY": "", "LD_PRELOAD": f"{os.environ['LD_PRELOAD']} {ROCR}"}
        self.assertEqual(self.gpus(**preloaded), [FIRST, SECOND])

    def test_a_wrong_path_to_rocr_is_named(self):
        result = self.run_program("hello", env={"FERRY_HSA_LIBRARY": "/no/such/rocr.so"}, status=1)
        self.assertIn("FERRY_HSA_LIBRARY: /no/such/rocr.so", result.stdout)

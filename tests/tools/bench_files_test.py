"""The benchmarks of files: that they measure, check and report. How fast anything is, is not asserted here."""

import json
import os
import subprocess
import unittest

from programs import PROGRAM_DIR, SOURCE_DIR, ProgramTest, needs_cuda

BUILD = PROGRAM_DIR.parent
PYTHON = os.environ["FERRY_PACKAGE_PYTHON"]
PEER_PYTHON = os.environ["FERRY_PEER_PYTHON"]
PACKAGES = f"{BUILD / 'python'}:{SOURCE_DIR / 'build-deps/loaders'}"
TIMED = ["warm", "cold", "sharded", "save", "small", "small-new", "throttled"]
OF_MEMORY = ["memory-load", "memory-shard", "memory-save", "memory-load-simulated", "memory-save-simulated"]

# For Python's start: the package then loads and saves one tensor backwards.
SPOILER = """
import gpuferry as gf

def spoiled(arrays):
    last = max(arrays)
    return {**arrays, last: arrays[last][::-1]}

load, save = gf.open_safetensors, gf.save_safetensors
gf.open_safetensors = lambda path: spoiled(load(path))
gf.save_safetensors = lambda path, arrays, **options: save(path, spoiled(arrays), **options)
"""


def has_safetensors():
    code = "import importlib.util as u; raise SystemExit(not u.find_spec('safetensors'))"
    return PEER_PYTHON and subprocess.run([PEER_PYTHON, "-c", code], env={"PYTHONPATH": PACKAGES}).returncode == 0


needs_peers = unittest.skipUnless(has_safetensors(), "FERRY_PEER_PYTHON, with PyTorch and safetensors, is not set")


@needs_cuda
class BenchFiles(ProgramTest):
    def results(self, *arguments, python=PYTHON, **options):
        self.printed = self.run_program(SOURCE_DIR / "bench/run", BUILD, "--quick", "--out", "out", "--python", python,
                                        "--only", "files,files-simulated", *arguments, **options).stdout
        self.assertEqual(sorted(os.listdir(self.folder / "out")), ["results.json", "results.md"])
        return json.loads((self.folder / "out/results.json").read_text())

    def possible(self, cases, results):
        """A temporary folder may be in memory, where no file is cold."""
        cold = not any("page cache" in reason for reason in results["left_out"])
        return sorted(case for case in cases if cold or case not in ("cold", "throttled"))

    def to_gpu(self, device, python=PYTHON, path=PACKAGES, **options):
        done = self.run_program(python, SOURCE_DIR / "bench/files_to_gpu.py", device, "--quick",
                                env={"PYTHONPATH": path}, **options)
        report, = json.loads(done.stdout)["devices"]
        return report

    def spoiler(self):
        (self.folder / "sitecustomize.py").write_text(SPOILER)
        return str(self.folder)

    @needs_peers
    def test_every_goal_is_measured_beside_the_fastest_rival(self):
        results = self.results(python=PEER_PYTHON)
        measured = {one["case"]: one for one in results["measurements"]}
        self.assertEqual(sorted(measured), self.possible(TIMED + OF_MEMORY, results))
        self.assertEqual([goal["case"] for goal in results["goals"] if goal["met"] is None], [])

        warm = measured["warm"]
        speeds = {each["name"]: sum(warm["size"] / time for time in each["finished_ns"]) for each in warm["entrants"]}
        plain = {name for name in speeds if name.startswith("preadv")}
        self.assertEqual({goal["goal"]: goal["baseline_name"] for goal in results["goals"] if "warm" in goal["case"]},
                         {"≥ 1": max(plain, key=speeds.get),
                          "≥ 1.2": max(set(speeds) - plain - {"gpuferry"}, key=speeds.get)})
        for package in "Run:ai", "fastsafetensors":
            self.assertNotEqual(f"{package}, default" in speeds, f"Left out: files, {package}: " in self.printed)

        self.assertGreater(measured["memory-load-simulated"]["entrants"][0]["extra_bytes"], 0)
        for each in measured.get("throttled", {"entrants": []})["entrants"]:
            if not each["name"].startswith("preadv"):  # A throttle is never faster than 1 GB/s.
                self.assertGreaterEqual(min(each["finished_ns"]), 0.999 * measured["throttled"]["size"])
        self.assertIn("a simulator throttled to 1 GB/s, not a GPU", (self.folder / "out/results.md").read_text())

    def test_every_case_notices_wrong_data(self):
        results = self.results(env={"PYTHONPATH": self.spoiler()}, status=1)
        self.assertEqual(results["measurements"], [])
        self.assertEqual(sorted(failure.split(", ")[1] for failure in results["failures"]),
                         self.possible(TIMED + OF_MEMORY, results))
        self.assertEqual({failure.split(": ")[1] for failure in results["failures"]}, {"gpuferry gave wrong data"})
        self.assertEqual(self.to_gpu("cuda:0", path=f"{PACKAGES}:{self.spoiler()}", status=1)["failures"],
                         ["2 MiB: gpuferry gave wrong data"])

    def test_one_case_runs_alone_at_the_given_sizes(self):
        results = self.results("--case", "memory-load", "--file-sizes", "2M,3M,1000000G")
        self.assertEqual([goal["case"] for goal in results["goals"]],
                         ["2 MiB, extra memory, loading", "3 MiB, extra memory, loading"])
        self.assertRegex(self.printed, "Left out: files, memory-load, .*: it needs .* of disk")

    def test_a_wrong_size_is_named(self):
        done = self.run_program(SOURCE_DIR / "bench/run", BUILD, "--out", "out", "--case", "warm",
                                "--file-sizes", "big", status=1)
        self.assertIn("'big' is not a list of sizes", done.stderr)

    def test_a_simulator_gets_no_goal_of_a_gpu(self):
        report = self.to_gpu("cuda:0")
        self.assertEqual([(result["goal"], result["baseline"]) for result in report["results"]], [(None, None)])
        self.assertEqual(report["left_out"], ["safetensors.torch.load_file: it needs a real CUDA device"])

    @needs_peers
    def test_the_baseline_for_a_gpu_runs_on_the_host(self):
        result, = self.to_gpu("host", PEER_PYTHON)["results"]
        self.assertAlmostEqual(result["ratio"], result["value"] / result["baseline"])

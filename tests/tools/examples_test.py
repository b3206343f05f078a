"""The examples that run kernels: pipeline.c, overlap.c and chain.c."""

import itertools
import re

from programs import (
    KERNEL_DEVICES,
    LOSSY_COPIES,
    LOST_LAUNCHES,
    NO_C_COMPILER,
    ProgramTest,
    needs_nvrtc,
    needs_opencl,
)

ONE_OF_EACH_DRIVER = [name for name in KERNEL_DEVICES if not name.endswith(":1")]
BRIEFLY = {"pipeline": ["host", "1000", "3"], "overlap": ["host", "1000"], "chain": ["host", "host"]}


class Pipeline(ProgramTest):
    def test_500_rounds_on_every_driver(self):
        for name in ONE_OF_EACH_DRIVER:
            with self.subTest(name):
                result = self.run_program("pipeline", name, "25601")
                self.assertIn(f"{name}: all 25601 elements are 500 greater", result.stdout)

    def test_one_element_and_one_round(self):
        self.assertIn("all 1 elements are 1 greater", self.run_program("pipeline", "host", "1", "1").stdout)

    @needs_nvrtc
    def test_a_simulator_is_called_one(self):
        self.assertIn("timings are not a GPU's", self.run_program("pipeline", "cuda", "1", "1").stdout)


class Overlap(ProgramTest):
    def test_a_short_last_chunk_on_every_driver(self):
        for name in ONE_OF_EACH_DRIVER:
            with self.subTest(name):
                result = self.run_program("overlap", name, "1000003")
                self.assertIn(f"{name}: all 1000003 squares are right", result.stdout)

    def test_fewer_numbers_than_chunks(self):
        self.assertIn("all 2 squares are right", self.run_program("overlap", "host", "2").stdout)


class Chain(ProgramTest):
    def chain(self, *devices, **options):
        """Returns the two devices that it used, and whether it said that it found only one vendor."""
        output = self.run_program("chain", *devices, **options).stdout
        used, = re.findall(r"triple on (\S+), then add_index on (\S+), .* elements are right", output)
        return used, "Only one vendor" in output

    def test_every_two_drivers(self):
        for devices in itertools.combinations(ONE_OF_EACH_DRIVER, 2):
            with self.subTest(devices):
                self.assertEqual(self.chain(*devices), (devices, False))

    @needs_opencl
    def test_it_picks_two_vendors(self):
        devices, lonely = self.chain(env={"FERRY_FORCE_STAGING": "1"})
        self.assertEqual((len({name.split(":")[0] for name in devices}), lonely), (2, False))

    def test_with_one_vendor_it_says_so(self):
        self.assertEqual(self.chain(env=self.host_only()), (("host", "host"), True))

    @needs_opencl
    def test_it_passes_over_devices_with_no_compiler(self):
        env = {**NO_C_COMPILER, "FERRY_SIM_DEVICES": "0"}
        self.assertEqual(self.chain(env=env), (("opencl:0", "opencl:0"), True))

    def test_with_no_compiler_at_all_it_fails(self):
        result = self.run_program("chain", env={**self.host_only(), **NO_C_COMPILER}, status=1)
        self.assertIn("compiler", result.stderr)


class EveryExample(ProgramTest):
    def test_lost_launches_and_lost_bytes_fail(self):
        for (example, arguments), env in itertools.product(BRIEFLY.items(), [LOST_LAUNCHES, LOSSY_COPIES]):
            with self.subTest(example, preloaded=env["LD_PRELOAD"]):
                result = self.run_program(example, *arguments, env=env, status=1)
                self.assertRegex(result.stderr, rf"^{example}: element \d+ is -?\d+, not \d+\n$")
                self.assertEqual(result.stdout, "")

    def test_a_missing_device_is_named(self):
        for example, arguments in BRIEFLY.items():
            self.assertIn("cuda:99", self.run_program(example, "cuda:99", *arguments[1:], status=1).stderr)

    def test_help_and_usage(self):
        for example, arguments in BRIEFLY.items():
            usage = self.run_program(example, "--help").stdout
            self.assertRegex(usage, f"^usage: {example} ")
            for mistake in ["--loud"], [*arguments, "1"]:
                self.assertEqual(self.run_program(example, *mistake, status=2).stderr, usage)

    def test_a_bad_number_is_named(self):
        for command in ["pipeline", "host"], ["pipeline", "host", "1"], ["overlap", "host"]:
            for number in "", "0", "-1", "1e6", "1000000001", "9" * 30:
                self.assertIn(f"not '{number}'", self.run_program(*command, number, status=2).stderr)

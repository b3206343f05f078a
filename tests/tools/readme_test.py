"""The examples in the README and in docs/kernels.md are files that the build compiles, and they work."""

import re

from programs import EXPECTED_DEVICES, KERNEL_DEVICES, LOSSY_COPIES, SOURCE_DIR, ProgramTest


def c_blocks(page):
    return re.findall(r"(?ms)^```c\n(.*?)^```$", (SOURCE_DIR / page).read_text(encoding="utf-8"))


class Readme(ProgramTest):
    def test_the_only_c_block_is_hello_c(self):
        hello = (SOURCE_DIR / "examples/hello.c").read_text(encoding="utf-8")
        self.assertEqual(c_blocks("README.md"), [hello])
        self.assertLessEqual(len(hello.splitlines()), 20)

    def test_it_runs_on_every_device(self):
        for env in self.host_only(), *({"FERRY_DEVICE": name} for name in EXPECTED_DEVICES):
            self.assertEqual(self.run_program("hello", env=env).stdout, "There and back again\n")

    def test_it_reports_a_failed_call(self):
        self.assertIn("cuda:99", self.run_program("hello", env={"FERRY_DEVICE": "cuda:99"}, status=1).stdout)

    def test_it_fails_on_lost_bytes(self):
        self.run_program("hello", env=LOSSY_COPIES, status=1)


class KernelsPage(ProgramTest):
    def test_the_only_c_block_is_add1_c(self):
        add1 = (SOURCE_DIR / "examples/add1.c").read_text(encoding="utf-8")
        self.assertEqual(c_blocks("docs/kernels.md"), [add1])

    def test_it_runs_on_every_device(self):
        for name in KERNEL_DEVICES:
            self.assertEqual(self.run_program("add1", env={"FERRY_DEVICE": name}).stdout, "2 3 4\n")

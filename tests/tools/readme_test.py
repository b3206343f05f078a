"""The README's example is examples/hello.c, which the build compiles, and it works."""

import re

from programs import EXPECTED_DEVICES, LOSSY_COPIES, SOURCE_DIR, ProgramTest


class Readme(ProgramTest):
    def test_the_only_c_block_is_hello_c(self):
        readme = (SOURCE_DIR / "README.md").read_text(encoding="utf-8")
        hello = (SOURCE_DIR / "examples/hello.c").read_text(encoding="utf-8")
        self.assertEqual(re.findall(r"(?ms)^```c\n(.*?)^```$", readme), [hello])
        self.assertLessEqual(len(hello.splitlines()), 20)

    def test_it_runs_on_every_device(self):
        for env in self.host_only(), *({"FERRY_DEVICE": name} for name in EXPECTED_DEVICES):
            self.assertEqual(self.run_program("hello", env=env).stdout, "There and back again\n")

    def test_it_reports_a_failed_call(self):
        self.assertIn("cuda:99", self.run_program("hello", env={"FERRY_DEVICE": "cuda:99"}, status=1).stdout)

    def test_it_fails_on_lost_bytes(self):
        self.run_program("hello", env=LOSSY_COPIES, status=1)

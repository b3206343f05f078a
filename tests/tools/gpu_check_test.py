"""scripts/gpu-check, against the simulated driver."""

import shutil

from programs import PROGRAM_DIR, SOURCE_DIR, ProgramTest, needs_cuda

SCRIPT = SOURCE_DIR / "scripts/gpu-check"


@needs_cuda
class GpuCheck(ProgramTest):
    def setUp(self):
        """Carries what another machine needs to the test's folder."""
        super().setUp()
        for name in "bin/gpuferry", "bin/ferry_conformance", "lib/libgpuferry.so.0":
            (self.folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(PROGRAM_DIR.parent / name, self.folder / name)

    def report(self, *arguments, **options):
        self.run_program(SCRIPT, "--quick", *arguments, **options)
        return (self.folder / "gpu-check.md").read_text()

    def test_every_goal_is_reported_as_a_simulators(self):
        report = self.report("--only", "info,check,bench,pytorch,conformance.devices", "--part-seconds", "900")
        self.assertIn("Every timing below is a simulator's", report)
        for case, goal in [("write", "at least 1.5"), ("read", "at least 1.5"), ("write, pinned", "at least 0.98"),
                           ("read, pinned", "at least 0.98"), ("device copy", "at least 0.98"),
                           ("64 B copy_async, finished", "at most 1.1"), ("transpose, .*", "at least 0.8"),
                           ("to float16, .*", "at least 0.8"), ("batch of .*", "at least 10")]:
            self.assertRegex(report, rf"\| {case} \| .* \| {goal} \| (met|MISSED) \|")
        self.assertIn("| pytorch | not measured |", report)
        self.assertRegex(report, r"(?s)\| conformance.devices \| passed .*All tests passed")

    def test_further_suites_run_if_they_were_carried(self):
        shutil.copy(PROGRAM_DIR / "ferry_native_cuda", self.folder / "bin")
        report = self.report("--only", "adoption,sharing")
        self.assertIn("| adoption | passed", report)
        self.assertIn("| sharing | skipped: no bin/ferry_sharing", report)

    def test_a_device_is_found_by_any_name_that_the_library_takes(self):
        for given, listed in ("cuda", "cuda:0"), (" CUDA1", "cuda:1"), ("cpu", "host"):
            report = self.report(given, "--only", "info")
            self.assertIn(f"- Device: {listed},", report)
            self.assertEqual("Every timing below is a simulator's" in report, listed != "host")

    def test_the_parts_cover_the_suite(self):
        listed = self.run_program(SCRIPT, "--list", "--only", "conformance").stdout.split()
        self.assertEqual(listed, sorted("conformance." + file.name[:-len("_test.cpp")]
                                        for file in SOURCE_DIR.glob("tests/conformance/*_test.cpp")))

    def test_a_hang_or_a_crash_loses_only_its_own_part(self):
        (self.folder / "bin/gpuferry").write_text(
            '#!/bin/sh\ncase $* in\n*large*) echo "so far"; exec tail -f /dev/null ;;\n'
            '*small*) ulimit -c 0; kill -SEGV $$ ;;\n*launches*) echo nonsense ;;\nesac\n')
        (self.folder / "bin/ferry_conformance").write_text("#!/bin/sh\n")
        report = self.report("--only", "bench.copies,bench.small,bench.launches,conformance", "--part-seconds", "3",
                             status=1)
        for text in ["| bench.copies | TIMED OUT", "so far", "| bench.small | CRASHED with signal 11",
                     "| bench.launches | FAILED", "| conformance | passed"]:
            self.assertIn(text, report)

    def test_parts_past_the_limit_are_not_passed(self):
        self.assertIn("| info | NOT REACHED", self.report("--only", "info", "--seconds", "0", status=1))

    def test_without_a_gpu_the_report_says_why(self):
        report = self.report("--only", "info,bench.copies", env=self.host_only(), status=1)
        for text in "The GPU was not found", "| bench.copies | not measured |", "no device":
            self.assertIn(text, report)

    def test_mistakes_are_named(self):
        self.assertIn("'bunch'", self.run_program(SCRIPT, "--only", "bunch", status=2).stderr)
        self.assertIn("nowhere", self.run_program(SCRIPT, "--build", "nowhere", status=1).stderr)
        self.assertIn("cannot write", self.run_program(SCRIPT, "--report", "no/where", status=1).stderr)

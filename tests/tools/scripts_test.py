"""What the scripts do short of building: their arguments, and the check of includes."""

import shutil

from programs import SOURCE_DIR, ProgramTest

SCRIPTS = SOURCE_DIR / "scripts"


class Arguments(ProgramTest):
    def test_help_and_mistakes(self):
        for script in "demo", "test", "lint", "check-abi", "wheel":
            usage = self.run_program(SCRIPTS / script, "--help").stdout
            self.assertRegex(usage, f"^usage: scripts/{script} ")
            self.assertIn("'--loud'", self.run_program(SCRIPTS / script, "--loud", status=2).stderr)

    def test_demo_looks_for_the_file_from_the_callers_folder(self):
        (self.folder / "a folder").mkdir()
        for name, reason in ("LICENSE", "No such file or directory"), ("a folder", "Is a directory"):
            result = self.run_program(SCRIPTS / "demo", name, status=1)
            self.assertEqual(result.stderr, f"demo: cannot read '{name}': {reason}\n")


class Includes(ProgramTest):
    HEADERS = ["include/gpuferry/ferry.h", "lib/plan/route.hpp", "lib/objects/stream.hpp",
               "lib/driver/queue.hpp", "backends/cuda/api.hpp", "tools/common/table.hpp"]

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def check(self, file, header, status):
        for name in self.HEADERS:
            self.write(name, "")
        source = self.write(file, f"// A comment.\n#include {header}\n")
        try:
            return self.run_program(SCRIPTS / "check-includes", self.folder, status=status).stderr
        finally:
            source.unlink()

    def test_includes_that_point_down_pass(self):
        for file, header in [
            ("lib/api/a.cpp", '"objects/stream.hpp"'),
            ("lib/objects/a.cpp", '"objects/stream.hpp"'),
            ("lib/support/a.cpp", "<gpuferry/ferry.h>"),
            ("backends/cuda/a.cpp", '"driver/queue.hpp"'),
            ("backends/cuda/a.cpp", "<cuda.h>"),
            ("tools/a.cpp", '"common/table.hpp"'),
            ("bench/harness/raw_opencl.cpp", "<CL/cl.h>"),
            ("bench/harness/rig.cpp", '"common/table.hpp"'),
        ]:
            with self.subTest(file=file, header=header):
                self.assertEqual(self.check(file, header, status=0), "")

    def test_others_are_named_with_the_reason(self):
        for file, header, reason in [
            ("lib/objects/a.cpp", '"plan/route.hpp"', "lib/objects may not include lib/plan"),
            ("lib/support/a.hpp", "<driver/queue.hpp>", "lib/support may not include lib/driver"),
            ("lib/driver/a.cpp", '"cuda/api.hpp"', "lib/driver may not include backends/cuda"),
            ("lib/objects/a.cpp", '"stream.hpp"', 'write it as "objects/stream.hpp"'),
            ("lib/plan/a.cpp", "<CL/cl.h>", "vendor header"),
            ("backends/cuda/a.cpp", '"objects/stream.hpp"', "backends/cuda may not include lib/objects"),
            ("backends/host/a.cpp", "<cuda.h>", "vendor header"),
            ("tools/a.cpp", "<cuda.h>", "vendor header"),
            ("bench/harness/rig.cpp", "<cuda.h>", "vendor header"),
            ("examples/a.c", '"../lib/objects/stream.hpp"', "examples may not include lib/objects"),
        ]:
            with self.subTest(file=file, header=header):
                self.assertRegex(self.check(file, header, status=1), f"^{file}:2: .*{reason}")


class ChangedSources(ProgramTest):
    FILES = {"lib/objects/base.hpp": "", "lib/objects/middle.hpp": '#include "objects/base.hpp"\n',
             "lib/top.cpp": '#include "objects/middle.hpp"\n', "lib/objects/beside.cpp": '#include "base.hpp"\n',
             "lib/apart.cpp": "#include <vector>\n", ".clang-tidy": ""}

    def setUp(self):
        super().setUp()
        (self.folder / "lib/objects").mkdir(parents=True)
        for name, text in self.FILES.items():
            (self.folder / name).write_text(text)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for arguments in ["init"], ["add", "."], [*identity, "commit", "--no-verify", "-m", "test"]:
            self.run_program(shutil.which("git"), *arguments)

    def after_changing(self, name, commit="HEAD"):
        with (self.folder / name).open("a") as file:
            file.write("\n")
        files = [f"./{path.relative_to(self.folder)}" for path in self.folder.rglob("*pp")]
        return set(self.run_program(SCRIPTS / "changed-sources", commit, *files).stdout.split("\0")[:-1])

    def test_a_header_brings_what_includes_it_at_any_depth(self):
        self.assertEqual(self.after_changing("README"), set())
        self.assertEqual(self.after_changing("lib/objects/base.hpp"), {"lib/top.cpp", "lib/objects/beside.cpp"})

    def test_a_new_source_counts(self):
        self.assertEqual(self.after_changing("lib/new.cpp"), {"lib/new.cpp"})

    def test_an_unknown_commit_or_other_settings_bring_all(self):
        self.assertEqual(len(self.after_changing("README", commit="0" * 40)), 3)
        self.assertEqual(len(self.after_changing(".clang-tidy")), 3)

"""examples/relay.c."""

import os
import pty
import re
import resource
import subprocess
import tty

from programs import LOSSY_COPIES, PROGRAM_DIR, ROUTES, ProgramTest, needs_cuda

WINDOW = 64 << 20


class Relay(ProgramTest):
    def relay(self, size, name="file", **options):
        (self.folder / name).write_bytes(os.urandom(size))
        return self.run_program("relay", name, **options)

    def hops(self, size, name="file", **options):
        """Relays a file of noise, and returns (from, to, route, speed) for each hop between the two files."""
        result = self.relay(size, name, **options)
        self.assertIn(f"{name}: all {size} bytes came back unchanged", result.stdout)
        self.assertEqual(result.stderr, "")
        first, *hops, last = re.findall(r"(?m)^(\S+) +-> (\S+) +(\w+) +(\S+)$", result.stdout)
        self.assertEqual([first[:3], last[:3]], [("file", "host", "file"), ("host", "file", "file")])
        return hops

    def sparse(self, size):
        with open(self.folder / "sparse", "wb") as file:
            file.truncate(size)
        return "sparse"

    def on_terminal(self, name, env=None, **options):
        """Runs it with stderr on a terminal, and returns its result and what that was sent."""
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        tty.setraw(theirs)
        result = self.run_program("relay", name, stderr=theirs, env={**self.host_only(), **(env or {})}, **options)
        os.write(theirs, b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += os.read(ours, 4096)
        return result, shown[:-1].decode()

    def peak_memory(self, name, **options):
        process = subprocess.Popen([PROGRAM_DIR / "relay", name], cwd=self.folder, stdout=subprocess.DEVNULL,
                                   env={**os.environ, **self.host_only()}, **options)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        self.assertEqual(process.returncode, 0)
        return usage.ru_maxrss << 10

    def test_it_visits_every_device_in_turn_and_comes_back(self):
        way = ["host", *self.device_names()]
        hops = self.hops((3 << 20) + 1)
        self.assertEqual([hop[:2] for hop in hops], list(zip(way, way[1:])))
        for _, _, route, speed in hops:
            self.assertIn(route, ROUTES)
            self.assertRegex(speed, r"^\d+\.\d\d$")

    def test_sizes_around_a_chunk_and_a_window(self):
        for size in 1, (64 << 10) + 1, WINDOW, WINDOW + 7:
            with self.subTest(size):
                self.assertTrue(self.hops(size))

    def test_forced_staging(self):
        hops = self.hops((9 << 20) + 3, env={"FERRY_FORCE_STAGING": "1"})
        self.assertEqual({route for _, _, route, _ in hops}, {"staged"})

    def test_an_empty_file_has_no_speed(self):
        self.assertEqual({speed for *_, speed in self.hops(0)}, {"-"})

    def test_a_name_with_spaces(self):
        self.assertTrue(self.hops(1000, "a name  with spaces.bin"))

    def test_a_pipe(self):
        self.assertIn("all 5 bytes", self.run_program("relay", "/dev/stdin", input="ferry").stdout)

    def test_a_pipe_of_more_than_a_window(self):
        text = os.urandom(WINDOW // 2 + 5).hex()
        result = self.run_program("relay", "/dev/stdin", input=text, env=self.host_only())
        self.assertIn(f"all {len(text)} bytes", result.stdout)

    def test_files_whose_size_is_not_that_of_their_contents(self):
        for name in "/proc/version", "/sys/devices/system/cpu/online":
            with self.subTest(name), open(name, "rb") as file:
                self.assertIn(f"all {len(file.read())} bytes", self.run_program("relay", name).stdout)

    def test_the_input_is_left_as_it_was_and_nothing_beside_it(self):
        path, data, env = self.folder / "file", os.urandom(100_000), {**self.host_only(), "TMPDIR": str(self.folder)}
        path.write_bytes(data)
        before = os.listdir(self.folder), path.stat().st_mtime_ns, data
        for extra, status in ({}, 0), (LOSSY_COPIES, 1):
            self.run_program("relay", "file", env={**env, **extra}, status=status)
            self.assertEqual((os.listdir(self.folder), path.stat().st_mtime_ns, path.read_bytes()), before)

    def test_memory_and_temporary_space_do_not_grow_with_the_file(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (WINDOW, WINDOW))

        small, large = (self.peak_memory(self.sparse(count * WINDOW), preexec_fn=limit) for count in (2, 8))
        self.assertLess(large - small, WINDOW // 2)

    def test_a_terminal_gets_a_progress_line_which_is_erased_at_the_end(self):
        result, shown = self.on_terminal(self.sparse(2 * WINDOW + WINDOW // 2))
        lines = ["relay: 0.0 of 160.0 MiB (0%)", "relay: 64.0 of 160.0 MiB (40%)", "relay: 128.0 of 160.0 MiB (80%)"]
        self.assertEqual(shown.split("\r"), ["", *lines, " " * len(lines[-1]), ""])
        self.assertNotIn("\r", result.stdout)

    def test_the_progress_of_a_pipe_has_no_total(self):
        _, shown = self.on_terminal("/dev/stdin", input="x" * (WINDOW + 1))
        self.assertEqual(shown.split("\r")[1:3], ["relay: 0.0 MiB", "relay: 64.0 MiB"])

    def test_an_error_takes_the_place_of_the_progress_line(self):
        _, shown = self.on_terminal(self.sparse(1000), env=LOSSY_COPIES, status=1)
        self.assertRegex(shown, r"%\)\r +\rrelay: byte 0 came back as .*\n$")

    def test_a_file_that_shrinks_on_the_way_is_named(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        with subprocess.Popen([PROGRAM_DIR / "relay", self.sparse(1 << 36)], cwd=self.folder, stderr=theirs,
                              env={**os.environ, **self.host_only()}) as process:
            shown = os.read(ours, 1)  # The progress line: it has seen the size.
            self.sparse(0)
        self.assertEqual(process.returncode, 1)
        while not shown.endswith(b"\n"):
            shown += os.read(ours, 4096)
        self.assertRegex(shown, rb"\rrelay: .*sparse")

    def test_a_temporary_file_that_cannot_be_made_or_grow_is_explained(self):
        result = self.relay(1000, env={"TMPDIR": "missing"}, status=1)
        self.assertRegex(result.stderr, "^relay: .* temporary file in 'missing': No such file .*TMPDIR")
        for name, options in ("file", {}), ("/dev/stdin", {"input": "x" * 1000}):
            result = self.run_program("relay", name, env=self.host_only(), status=1, **options,
                                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)))
            self.assertRegex(result.stderr, "^relay: .*File too large")

    def test_with_only_the_host_it_runs_between_two_contexts(self):
        self.assertEqual([hop[:3] for hop in self.hops(1 << 20, env=self.host_only())], [("host",) * 3])

    @needs_cuda
    def test_windows_shrink_to_fit_a_small_device(self):
        self.assertTrue(self.hops((10 << 20) + 1, env={"FERRY_SIM_DEVICE_BYTES": str(4 << 20)}))

    @needs_cuda
    def test_a_simulator_is_called_one(self):
        self.assertRegex(self.relay(1).stdout, "cuda:0 .*timings are not a GPU's")

    def test_lost_bytes_fail(self):
        result = self.relay(1000, env=LOSSY_COPIES, status=1)
        self.assertRegex(result.stderr, r"byte \d+ came back as")
        self.assertEqual(result.stdout, "")

    def test_what_cannot_be_read_is_named(self):
        for name, reason in ("no such file", "No such file or directory"), (".", "Is a directory"):
            result = self.run_program("relay", name, status=1)
            self.assertEqual(result.stderr, f"relay: cannot read '{name}': {reason}\n")

    def test_usage(self):
        for arguments in [], ["one", "two"]:
            self.assertIn("usage: relay FILE", self.run_program("relay", *arguments, status=2).stderr)
        self.assertIn("usage: relay FILE", self.run_program("relay", "--help").stdout)

"""examples/relay.c."""

import os
import re

from programs import LOSSY_COPIES, ROUTES, ProgramTest, needs_cuda

WINDOW = 64 << 20


class Relay(ProgramTest):
    def relay(self, size, name="file", **options):
        (self.folder / name).write_bytes(os.urandom(size))
        return self.run_program("relay", name, **options)

    def hops(self, size, name="file", **options):
        """Relays a file of noise, and returns (from, to, route, speed) for each hop."""
        output = self.relay(size, name, **options).stdout
        self.assertIn(f"{name}: all {size} bytes came back unchanged", output)
        return re.findall(r"(?m)^(\S+) +-> (\S+) +(\w+) +(\S+)$", output)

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

"""bench/mpi.py measures each of its cases, and notices wrong bytes."""

import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

COMMAND = [sys.executable, Path(__file__).resolve().parents[2] / "bench/mpi.py", os.environ["FERRY_BINARY_DIR"],
           "--mpiexec", os.environ["MPIEXEC"], "--size", "1M", "--rounds", "2"]


class Bench(unittest.TestCase):
    def test_every_goal_has_a_ratio(self):
        rows = json.loads(subprocess.run([*COMMAND, "--json"], check=True, stdout=subprocess.PIPE).stdout)
        self.assertEqual([row["goal"] for row in rows], ["≥ 1", "≥ 1.5", "≥ 0.95"])
        measured = rows if "cuda:0" in os.environ["FERRY_TEST_DEVICES"] else rows[::2]
        for row in measured:
            self.assertGreater(row["reached"]["median"], 0)

    def test_a_damaged_message_fails(self):
        done = subprocess.run([*COMMAND, "--only", "device"], capture_output=True, text=True,
                              env={**os.environ, "LD_PRELOAD": os.environ["FERRY_DAMAGE"]})
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("the message", done.stderr)


if __name__ == "__main__":
    unittest.main()

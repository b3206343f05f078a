"""What FERRY_TRACE writes, and what an NVTX profiler is told."""

import collections
import decimal
import itertools
import json
import os
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

DEVICES = [name for name in os.environ["FERRY_TEST_DEVICES"].split(",") if not name.endswith(":1")]
unsanitized = unittest.skipIf(os.environ.get("FERRY_SANITIZE"), "sanitizers keep freed memory, and mind forks")


class Trace:
    """Reads a file by the rules of the Trace Event format, as a viewer does, and asserts that it keeps them."""

    def __init__(self, path):
        self.events = json.loads(path.read_text(), parse_float=decimal.Decimal)["traceEvents"]
        assert len({event["pid"] for event in self.events}) == 1
        names = {event["tid"]: event["args"]["name"] for event in self.phase("M") if "tid" in event}
        self.slices = sorted(self.phase("X"), key=lambda event: event["ts"])
        ends = {}
        for event in self.slices:
            event["track"] = names[event["tid"]]
            assert event["dur"] > 0 and event["ts"] >= ends.get(event["tid"], 0), event
            ends[event["tid"]] = event["ts"] + event["dur"]
        heads = {event["id"]: event for event in self.phase("f")}
        assert sorted(event["id"] for event in self.phase("s")) == sorted(e["id"] for e in self.phase("f"))
        self.arrows = []
        for tail in self.phase("s"):
            head = heads.pop(tail["id"])
            assert (head["name"], head["cat"], head["bp"]) == (tail["name"], tail["cat"], "e")
            assert tail["ts"] < head["ts"], (tail, head)
            self.arrows.append((self.around(tail), self.around(head), tail["name"]))

    def phase(self, letter):
        return [event for event in self.events if event["ph"] == letter]

    def around(self, point):
        (found,) = [event for event in self.slices
                    if event["tid"] == point["tid"] and event["ts"] < point["ts"] < event["ts"] + event["dur"]]
        return found

    def named(self, name):
        return [event for event in self.slices if event["name"] == name]

    def copies(self):
        return [event["args"]["bytes"] for event in self.named("copy")]


class TraceTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_scenario(self, *words, status=0, **env):
        result = subprocess.run([os.environ["FERRY_TRACED"], *words], cwd=self.folder, encoding="utf-8",
                                env={**os.environ, "FERRY_TRACE": "out.json", **env}, capture_output=True)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def trace(self, *words, **options):
        self.output = self.run_scenario(*words, **options).stdout
        return Trace(self.folder / "out.json")

    def test_every_kind_of_operation_is_on_its_streams_track(self):
        for device in DEVICES:
            with self.subTest(device):
                trace = self.trace("every_kind", device)
                on_stream = [e for e in trace.slices if e["track"] == f"{device} (private context 1) stream 1"]
                self.assertEqual([(event["name"], event["args"].get("bytes")) for event in on_stream],
                                 [("copy", 100), ("batch", 30), ("strided copy", 20), ("fill", 40),
                                  ("foreign work", None), ("host function", None)])
                self.assertEqual(on_stream[0]["args"]["route"], self.output)
                has_queue = device.startswith(("cuda", "opencl"))
                self.assertEqual(on_stream[0]["args"]["clock"], "device" if has_queue else "host")
                self.assertIn("FERRY_ERR_DRIVER", on_stream[-1]["args"]["failure"])
                blocking = [event["name"] for event in trace.slices if event["track"].startswith("blocking")]
                self.assertEqual(blocking, ["ferry_stream_sync", "copy", "ferry_ctx_sync"])
                self.assertEqual(trace.copies(), [100, 7])

    def test_a_launch_has_its_kernels_name(self):
        for device in DEVICES:
            if os.environ.get("FERRY_TEST_NVRTC") or not device.startswith("cuda"):
                with self.subTest(device):
                    self.assertEqual([e["cat"] for e in self.trace("kernel", device).named("add1")], ["kernel"])

    def test_each_inserted_wait_is_an_arrow_with_its_reason(self):
        for pair in itertools.product(DEVICES, repeat=2):
            with self.subTest(pair):
                arrows = self.trace("waits", *pair).arrows
                found = [(a["args"]["bytes"], b["args"].get("bytes", 0), why.replace(" (whole buffer)", ""))
                         for a, b, why in arrows]
                self.assertEqual(sorted(found), [(101, 102, "read after write"), (101, 104, "write after read"),
                                                 (103, 105, "write after write"), (105, 0, "event")])
                for _, second, why in arrows:
                    self.assertEqual(second["args"]["waited_for"], why)

    def test_streams_that_nobody_polls_are_written_before_what_waited_for_them(self):
        for device in DEVICES:
            with self.subTest(device):
                trace = self.trace("tangle", device, status=-signal.SIGKILL)
                self.assertEqual(len(trace.copies()), 300)
                waits = int(self.output)  # The two can differ where a cause ends during the call.
                self.assertGreaterEqual(len(trace.arrows), waits // 2)
                for first, second, _ in trace.arrows:
                    self.assertLessEqual(first["ts"] + first["dur"], second["ts"])

    @unittest.skipUnless("cuda:0" in DEVICES, "built without the CUDA headers")
    def test_a_staged_array_counts_the_bytes_that_travel(self):
        for pair in ("cuda:0", "host"), ("host", "cuda:0"), ("cuda:0", "cuda:0"):
            with self.subTest(pair):
                (copy,) = self.trace("narrowing", *pair).named("strided copy")
                self.assertEqual((copy["args"]["route"], copy["args"]["bytes"], self.output), ("staged", 20, "20"))

    def test_work_on_a_file_has_its_route_its_waits_and_its_failure(self):
        for device in DEVICES:
            with self.subTest(device):
                trace = self.trace("files", device)
                work = [e for e in trace.slices if e["track"].endswith("stream 2")]
                self.assertEqual([event["name"] for event in work], ["flush", "strided copy", "batch", "fill", "copy"])
                self.assertEqual([event["args"]["bytes"] for event in work[1:]], [20, 30, 40, 102])
                for event in *trace.named("copy"), *work[1:3]:
                    self.assertEqual(event["args"]["route"], "file")
                self.assertIn(("copy", "flush", "read after write"),
                              [(a["name"], b["name"], why) for a, b, why in trace.arrows])
                self.assertRegex(work[-1]["args"]["failure"], "read 102 bytes at offset 0 of .*gpuferry file")

    def test_exit_writes_the_work_that_has_not_finished(self):
        for device in DEVICES:
            with self.subTest(device):
                trace = self.trace("unfinished", device, LSAN_OPTIONS="detect_leaks=0")
                done, held = trace.named("copy")
                for finished in done, *(a for a, b, _ in trace.arrows if b is done):
                    self.assertNotIn("failure", finished["args"])
                self.assertIn("exited", held["args"]["failure"])
                self.assertIn(("foreign work", "copy"), [(a["name"], b["name"]) for a, b, _ in trace.arrows])

    def test_a_killed_process_leaves_what_it_had_waited_for(self):
        for device in DEVICES:
            with self.subTest(device):
                self.assertEqual(self.trace("killed", device, status=-signal.SIGKILL).copies(), [101])

    @unsanitized
    def test_a_child_writes_its_own_file(self):
        self.assertEqual(self.trace("forked").copies(), [101, 103])
        childs = f"out.{self.output}.json"
        self.assertEqual(set(os.listdir(self.folder)), {"out.json", childs})
        self.assertEqual(Trace(self.folder / childs).copies(), [102])

    def test_a_backlog_is_cut_short_and_the_trace_says_by_how_much(self):
        trace = self.trace("backlog", "host")
        left_out = sum(event["args"]["count"] for event in trace.phase("i"))
        self.assertGreater(left_out, 0)
        self.assertEqual(len(trace.copies()) + left_out, 20_000)

    @unsanitized
    def test_memory_does_not_grow_with_the_trace(self):
        self.assertEqual(len(self.trace("long_run", "host").copies()), 51_000)
        self.assertLess(int(self.output), 1024)

    def test_a_file_that_cannot_grow_stays_whole_and_fails_no_call(self):
        self.assertIn(len(self.trace("full_disk", "host").copies()), range(1, 100))

    def test_a_bad_path_is_refused_with_its_cause(self):
        for path, cause in [("missing/out.json", "No such file"), (".", "Is a directory"),
                            ("/dev/null", "not a regular file")]:
            message = self.run_scenario("kernel", "host", status=1, FERRY_TRACE=path).stderr
            self.assertIn(f'ferry_ctx_make: cannot use FERRY_TRACE="{path}"', message)
            self.assertIn(cause, message)

    def test_nothing_is_written_unasked(self):
        self.run_scenario("every_kind", "host", FERRY_TRACE="")
        self.assertEqual(os.listdir(self.folder), [])

    @unittest.skipUnless(os.environ.get("FERRY_NVTX_TOOL"), "built without NVTX's header")
    def test_a_profiler_gets_a_range_for_each_call_and_for_held_work(self):
        lines = self.run_scenario("waits", "host", "host", FERRY_TRACE="",
                                  NVTX_INJECTION64_PATH=os.environ["FERRY_NVTX_TOOL"]).stdout.splitlines()
        depths, names = collections.Counter(), collections.Counter()
        for thread, action, name in (line.split(" ", 2) for line in lines):
            depths[thread] += 1 if action == "push" else -1
            names[name] += 1
            self.assertGreaterEqual(depths[thread], 0)
        self.assertEqual(set(depths.values()), {0})
        self.assertEqual(names["gpuferry/ferry_buffer_copy_async"], 5)
        self.assertEqual(names["gpuferry/run host function"], 1)

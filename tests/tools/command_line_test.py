"""What all of the command shares: help, the version, and mistakes in the command line."""

import os

from programs import ProgramTest

COMMANDS = ["info", "check", "bench"]


class CommandLine(ProgramTest):
    def test_version(self):
        self.assertEqual(self.gpuferry("--version").stdout, f"gpuferry {os.environ['FERRY_VERSION']}\n")

    def test_help_lists_the_commands_and_each_has_its_own(self):
        overview = self.gpuferry("--help").stdout
        for command in COMMANDS:
            self.assertRegex(overview, rf"(?m)^ +{command} +\w")
            for option in "--help", "-h":
                self.assertRegex(self.gpuferry(command, option).stdout, f"^usage: gpuferry {command} ")

    def test_a_mistake_is_named_on_stderr_with_status_2(self):
        for arguments, complaint in [
            ([], "usage: gpuferry"),
            (["inof"], "unknown command 'inof'"),
            (["--verison"], "unknown option '--verison'"),
            (["info", "host"], "unexpected argument 'host'"),
            (["check", "cuda:first"], "cuda:first"),
            (["bench", "--size"], "--size needs a value"),
            (["bench", "--size", "1000T"], "too large"),
            *(([command, "--loud"], "unknown option '--loud'") for command in COMMANDS),
            *((["bench", "--size", size], f"not '{size}'")
              for size in ["", "0", "-1", "big", "1.5G", "4Mi", "4MiBs", "17179869185G"]),
        ]:
            with self.subTest(arguments):
                result = self.gpuferry(*arguments, status=2)
                self.assertIn(complaint, result.stderr)
                self.assertEqual(result.stdout, "")

    def test_output_that_cannot_be_written_is_a_failure(self):
        with open("/dev/full", "w") as full:
            self.assertIn("cannot write", self.gpuferry("--version", stdout=full, status=1).stderr)

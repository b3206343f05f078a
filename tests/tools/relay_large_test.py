"""examples/relay.c, with more bytes than 32 bits can count."""

import resource

from programs import ProgramTest

GIB = 1 << 30


class LargeRelay(ProgramTest):
    def test_five_gibibytes_in_bounded_memory(self):
        size = 5 * GIB + 3
        with open(self.folder / "sparse", "wb") as file:
            # A mark of its own in every window, and across the limits of 31 and 32 bits.
            for offset in [*range(0, size - 8, 50_000_017), 2 * GIB - 4, 4 * GIB - 4, size - 8]:
                file.seek(offset)
                file.write((offset + 1).to_bytes(8, "little"))
        self.assertIn(f"all {size} bytes came back unchanged", self.run_program("relay", "sparse").stdout)
        self.assertLess(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10, size // 2)

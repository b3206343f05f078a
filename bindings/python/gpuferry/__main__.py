"""The gpuferry command, which the package carries."""

import os
import signal
import sys
from typing import NoReturn

from ._installation import PACKAGE, environment_for_programs


def main() -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execve(PACKAGE / "bin" / "gpuferry", ["gpuferry", *sys.argv[1:]], os.environ | environment_for_programs())


if __name__ == "__main__":
    main()

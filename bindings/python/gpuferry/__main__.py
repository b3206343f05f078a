"""The gpuferry command, which the package carries."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _core


def main() -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execv(Path(_core.__file__).parent / "bin" / "gpuferry", ["gpuferry", *sys.argv[1:]])


if __name__ == "__main__":
    main()

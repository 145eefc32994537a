"""The `crosskern` command."""

import os
import signal
import sys

from crosskern import _core

# `-P` keeps the current folder, which may hold anything, out of the search for modules.
COMMAND = [sys.executable, "-P", "-m", "crosskern"]


def main() -> int:
    # The command handles Ctrl-C itself.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("CROSSKERN_PYTHON", sys.executable)
    return _core._main(["crosskern", *sys.argv[1:]], _core.__file__, COMMAND)


if __name__ == "__main__":
    sys.exit(main())

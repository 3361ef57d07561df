"""The `bigram` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's handler only sets a flag, which nothing would read until the command was over.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.command(["bigram", *sys.argv[1:]]))


if __name__ == "__main__":
    main()

"""The kbest command, also as `python -m kbest`."""

import os
import signal
import sys

from kbest import _native
from kbest._hub import find_model


def _find_folder(model: bytes) -> bytes:
    return os.fsencode(find_model(os.fsdecode(model)))


def main() -> int | str:
    """The exit status, or a message to exit with."""
    # Python's own handling would keep Ctrl-C and a closed pipe from ending the command.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    status: int | None = _native.run_command([os.fsencode(word) for word in sys.argv], _find_folder)
    if status is None:
        return "kbest: the command needs CLI11 (libcli11-dev). Install it, and build the package again"
    return status


if __name__ == "__main__":
    sys.exit(main())

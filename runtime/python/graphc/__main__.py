"""The `graphc` command of the Python package, which becomes the real one."""

import os
import signal
import sys

from graphc import _installation
from graphc._errors import MachineError


def main() -> None:
    try:
        command = _installation.command()
    except MachineError as error:
        print(f"graphc: error: {error}", file=sys.stderr)
        sys.exit(error.status)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execve(command, ["graphc", *sys.argv[1:]], _installation.environment())


if __name__ == "__main__":
    main()

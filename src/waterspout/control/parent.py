"""The parent of a submitted topology's coordinator, which restarts it when it dies.

It runs as a script with only the standard library, to stay small. Its arguments are the coordinator's command.
"""

import os
import signal
import sys
import time

_BACKOFF_SECONDS = (0.0, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0)
"""The pause before each restart in a row that soon dies again. After the last one it gives up."""
_HEALTHY_SECONDS = 10.0


def main(command: list[str]) -> None:
    child = 0

    def stop(*_: object) -> None:
        if child:
            os.kill(child, signal.SIGTERM)
        sys.exit()

    signal.signal(signal.SIGTERM, stop)
    deaths_in_a_row = 0
    role = "first"
    while True:
        started_at = time.monotonic()
        child = os.posix_spawn(command[0], [*command, role], os.environ)
        _, status = os.waitpid(child, os.WUNTRACED)
        if os.WIFSTOPPED(status):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        child, role = 0, "successor"
        if time.monotonic() > started_at + _HEALTHY_SECONDS:
            deaths_in_a_row = 0
        if status == 0 or deaths_in_a_row == len(_BACKOFF_SECONDS):
            return
        time.sleep(_BACKOFF_SECONDS[deaths_in_a_row])
        deaths_in_a_row += 1


# The fork lets whoever started this script wait for it, and so leaves no zombie behind.
if __name__ == "__main__" and os.fork() == 0:
    main(sys.argv[1:])

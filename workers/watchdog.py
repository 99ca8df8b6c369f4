"""Cleans up after a private Ray instance, even when the command that started it is killed.

Run as a script with the instance's HOME, it waits for its standard input to close, which any end of the command does.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def clean_up(home: str) -> None:
    """Only the instance's own processes have that HOME. Left alone, two of its agents would linger for a minute."""
    ended = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            # Python's tracker of locks may have started under that HOME. It serves its parent, and ends with it.
            if process.environ().get("HOME") == home and "resource_tracker" not in " ".join(process.cmdline()):
                process.kill()
                ended.append(process)
    psutil.wait_procs(ended, timeout=1)
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(sys.argv[1])

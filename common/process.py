"""Settings for a process that is ours, since they cannot be undone."""

import os

SPINS = 3000  # some tens of microseconds, which bridges the gaps between a step's operations


def yield_idle_threads() -> None:
    """OpenMP reads this as PyTorch is imported.

    By default an idle thread spins for milliseconds. Beside a busy process, it takes that time from the very thread
    that it is waiting for.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS))

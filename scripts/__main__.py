"""For torchrun: `torchrun --nproc-per-node 2 -m -- nasfcos.scripts train`. Without `--`, it misreads `--run`."""

import sys

from nasfcos.scripts.cli import main

if __name__ == "__main__":
    sys.exit(main())

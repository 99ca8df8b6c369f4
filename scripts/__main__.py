"""`python -m nasfcos.scripts`, which is how torchrun starts the command."""

import sys

from nasfcos.scripts.cli import main

if __name__ == "__main__":
    sys.exit(main())

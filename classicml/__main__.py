"""``python -m classicml`` is the ``classicml`` command."""

import sys

from classicml.cli import main

if __name__ == "__main__":
    sys.exit(main())

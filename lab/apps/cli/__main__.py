"""Makes `python -m lab.apps.cli` equivalent to `skyline`."""

import sys

from lab.apps.cli import main

sys.exit(main())

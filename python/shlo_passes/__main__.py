import sys

from shlo_passes.cli import main

sys.exit(main())

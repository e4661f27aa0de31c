import sys

from fastmargin.cli import main

sys.exit(main())

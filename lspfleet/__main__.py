import sys

from lspfleet.cli import main

sys.exit(main())

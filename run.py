#!/usr/bin/env python3
"""The BIDS-App entry point; the same as the `alzlearn` command."""

import sys

from bidsapp.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

"""Bundles and installed `sdkctl` scripts start this module by name, so it must stay."""

import sys

from sdkpack.node.sdkctl import main

sys.exit(main(sys.argv[1:]))

import sys

from sdkpack.cli.main import main

sys.exit(main())

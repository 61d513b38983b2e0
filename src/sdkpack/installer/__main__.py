"""Bundles and installed `sdkctl` scripts start this module by name, so it must stay."""

import os
import sys

# Python loads no extension from a path that is not UTF-8, so it gets another name for that folder.
for number, folder in enumerate(sys.path):
    if folder.endswith("lib-dynload") and not folder.isprintable() and os.path.isdir("/proc/self"):
        sys.path[number] = f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}"

try:
    from sdkpack.node.sdkctl import load

    main = load(sys.argv[1:])
except UnicodeError:
    sys.exit(f"error: {sys.prefix!a} is not UTF-8\n  Rename the folder, or mount /proc.")
except Exception as error:
    if isinstance(error, MemoryError) or "failed to map" in str(error):
        sys.exit("error: this process ran out of memory\n  Raise the limit, then run again.")
    sys.stderr.write(
        f"error: the installer cannot start: {error!a}\n"
        "  If it is a prefix's, run `sh BUNDLE --prefix DIR --repair` to put it right.\n"
    )
    sys.exit(3)

sys.exit(main())

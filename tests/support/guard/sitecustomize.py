"""Loaded by every Python that a test starts: no test may even look up a vendor's host."""

import os
import sys

VENDORS = ("nvidia.com", "myhuaweicloud.com", "radeon.com", "amd.com")


def _refuse_vendors(event, arguments):
    if event == "socket.getaddrinfo" and str(arguments[0]).endswith(VENDORS):
        sys.stderr.write(f"a test reached for {arguments[0]}\n")
        os._exit(99)


sys.addaudithook(_refuse_vendors)

"""sdkpack turns GPU and NPU toolkits into conda packages, tarballs and bundles.

The Python interface is `sdkpack.api`; its values are in `sdkpack.model`. This module imports
nothing, because a bundle loads it where only the standard library exists.
"""

__version__ = "0.2.0"

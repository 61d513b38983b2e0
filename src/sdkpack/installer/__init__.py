"""Everything that runs on the target host.

Import budget: the standard library, plus the zstd backport before Python 3.14.
"""

"""Keeping an application's build within its memory."""

from sdkpack.base.host import glibc_version

_M_MMAP_THRESHOLD = -3
_LARGE_BLOCK = 256 << 10


def return_large_blocks() -> None:
    """From now on, glibc gives large blocks back as they are freed.

    It would keep them for each thread that has inflated a file, which doubles the memory of a
    build with hundreds of wheels. This costs a tenth of the time, so other builds do without.
    """
    if glibc_version():
        import ctypes

        glibc = ctypes.CDLL(None)
        glibc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        glibc.malloc_trim(0)

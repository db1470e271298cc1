"""Trims the C library's heap, where every input above 512 bytes lives."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def give_back() -> None:
    """Releases the holes that inputs of mixed sizes leave, which glibc would keep resident."""
    if _trim:
        _trim(ctypes.c_size_t(0))

"""The C library's heap, where every input above 512 bytes lives."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def give_back() -> None:
    """Inputs of mixed sizes leave holes between those that live on, which glibc keeps resident."""
    if _trim:
        _trim(ctypes.c_size_t(0))

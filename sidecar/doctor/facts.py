"""Reads what matters about this host."""

import contextlib
import mmap
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from sidecar.bindings.elf import Elf
from sidecar.bindings.files import SHIM, installed_file
from sidecar.bindings.symbolizer import Symbolizer, find_symbolizer
from sidecar.execute.process import can_fix_addresses
from sidecar.model.crash import Frame

_SAMPLES = 24  # they span less than half of the range once in 600,000 tries


@dataclass(frozen=True)
class HostFacts:
    """The host's settings and tools. What could not be read is None."""

    random_bits: int | None  # of a library's address
    can_fix_addresses: bool
    core_pattern: str | None
    shm_free: int | None  # bytes; None if we may not write there
    symbolizer: str | None
    symbolizer_answers: bool


def read_host() -> HostFacts:
    if _sysctl("kernel/randomize_va_space") == "0":
        random_bits: int | None = 0
    else:
        stated = _sysctl("vm/mmap_rnd_bits")
        random_bits = int(stated) if stated else measure_random_bits()

    shm_free = None
    if os.access("/dev/shm", os.W_OK | os.X_OK):
        about = os.statvfs("/dev/shm")
        shm_free = about.f_bavail * about.f_frsize
        if not about.f_blocks:  # a tmpfs without a limit says that it has none
            shm_free = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE

    answers = False
    if path := find_symbolizer():
        shim = installed_file(SHIM)
        with contextlib.closing(Symbolizer()) as symbolizer:
            frames = symbolizer.look_up(Frame(shim, Elf(Path(shim)).symbols["__libc_start_main"]))
        answers = any(frame.function for frame in frames or ())

    core_pattern = _sysctl("kernel/core_pattern")
    return HostFacts(random_bits, can_fix_addresses(), core_pattern, shm_free, path, answers)


def _sysctl(name: str) -> str | None:
    try:
        return Path("/proc/sys", name).read_text(errors="replace").strip()
    except OSError:
        return None


def measure_random_bits() -> int | None:
    """Estimates vm.mmap_rnd_bits, which only root may read, from where the loader lands."""
    pages = []
    for _ in range(_SAMPLES):
        try:
            said = subprocess.run(["true"], env={"LD_SHOW_AUXV": "1"}, capture_output=True).stdout
        except OSError:
            return None
        if not (base := re.search(rb"^AT_BASE: +0x([0-9a-f]+)", said, re.MULTILINE)):
            return None
        pages.append(int(base[1], 16) // mmap.PAGESIZE)
    return (max(pages) - min(pages)).bit_length()

"""What the facts of a host mean for a campaign."""

from sidecar.doctor.facts import HostFacts
from sidecar.doctor.finding import Finding, blocker, fine, warning

_SAFE_RANDOM_BITS = 28
# A ring's whole file, with its header and rank table. A test holds them to the tap's.
RING_BYTES = (18 << 20) + 4096
SMALL_RING_BYTES = (4 << 20) + 4096


def judge_host(facts: HostFacts) -> list[Finding]:
    return [
        _aslr(facts.random_bits, can_fix=facts.can_fix_addresses),
        _core_pattern(facts.core_pattern),
        _shared_memory(facts.shm_free),
        _symbolizer(facts.symbolizer, answers=facts.symbolizer_answers),
    ]


def _aslr(bits: int | None, *, can_fix: bool) -> Finding:
    lower = f"sudo sysctl vm.mmap_rnd_bits={_SAFE_RANDOM_BITS}"
    if bits is None:
        return warning(
            "aslr",
            "The number of random bits in an address could not be found out.",
            "If sanitizer builds die at random as they start, lower it:",
            lower,
        )
    if bits <= _SAFE_RANDOM_BITS:
        return fine("aslr", f"Addresses have {bits} random bits.")
    fallback = (
        "A build that does is checked with randomisation off, but still fails by hand."
        if can_fix
        else "This host or container does not let a process turn randomisation off."
    )
    return warning(
        "aslr",
        f"Addresses have {bits} random bits. Above {_SAFE_RANDOM_BITS}, the sanitizers of older "
        f"compilers die at random as they start. {fallback}",
        "Lower it, on the host if this is a container:",
        lower,
    )


def _core_pattern(pattern: str | None) -> Finding:
    if pattern is None:
        return fine("core-pattern", "kernel.core_pattern is hidden here.")
    if not pattern.startswith("|"):
        return fine("core-pattern", "Core dumps are not piped to a handler.")
    handler = next(iter(pattern[1:].split()), "a handler")
    return warning(
        "core-pattern",
        f"Core dumps are piped to {handler}. Checks avoid it, but afl-fuzz refuses to start, as it "
        "may take a slow crash for a timeout.",
        "Set AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES=1 or, better:",
        "sudo sysctl kernel.core_pattern=core",
    )


def _shared_memory(free: int | None) -> Finding:
    loss = "Without a ring, only the inputs that a fuzzer saves are checked."
    if free is None:
        return blocker(
            "shm",
            f"/dev/shm is missing or cannot be written. {loss}",
            "Mount a tmpfs there:",
            "sudo mkdir -p /dev/shm && sudo mount -t tmpfs tmpfs /dev/shm",
        )
    room = f"/dev/shm has {free >> 20:,} MiB free"
    if free >= RING_BYTES:
        return fine("shm", f"{room}; each fuzzer takes {RING_BYTES >> 20}.")
    remedy = "Free some, give the container --shm-size=1g, or enlarge it:"
    command = "sudo mount -o remount,size=1G /dev/shm"
    if free >= SMALL_RING_BYTES:
        message = f"{room}, so a fuzzer gets a small ring, which drops new patterns sooner."
        return warning("shm", message, remedy, command)
    message = f"{room}, and the smallest ring takes just over {SMALL_RING_BYTES >> 20}. {loss}"
    return blocker("shm", message, remedy, command)


def _symbolizer(path: str | None, *, answers: bool) -> Finding:
    if path and answers:
        return fine("symbolizer", f"{path} works.")
    fault = f"{path} gives no answer" if path else "llvm-symbolizer was not found"
    return warning(
        "symbolizer",
        f"{fault}, so bugs lack functions and lines.",
        "Point SIDECAR_SYMBOLIZER at a working one, or unset it and install one:",
        "sudo apt-get install llvm",
    )

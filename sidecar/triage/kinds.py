"""The kinds of fault, and which of them are one fault seen in different ways."""

import re

LEAK = "memory-leak"
UNINITIALISED = "use-of-uninitialized-value"
STACK_OVERFLOW = "stack-overflow"
ASSERTION = "assertion-failure"
EXCEPTION = "uncaught-exception"

OUT_OF_MEMORY = frozenset({"out-of-memory", "rss-limit-exceeded", "heap-exhausted"})

# One bad index is a heap overflow, a segmentation fault, a UBSan report or an uninitialised value,
# by its size and by the build that looks.
_FAMILIES = {
    "memory": (
        "heap-buffer-overflow stack-buffer-overflow stack-buffer-underflow global-buffer-overflow "
        "dynamic-stack-buffer-overflow container-overflow intra-object-overflow use-after-poison "
        "unknown-crash wild-addr wild-addr-read wild-addr-write wild-jump null-deref SEGV BUS "
        "negative-size-param out-of-bounds-index local-out-of-bounds insufficient-object-size "
        "null-pointer-use nullptr-with-offset nullptr-with-nonzero-offset invalid-null-argument "
        f"nullptr-after-nonzero-offset pointer-overflow {UNINITIALISED}"
    ),
    "lifetime": "heap-use-after-free stack-use-after-return stack-use-after-scope double-free",
    "division": "FPE integer-divide-by-zero",
    "abort": f"ABRT {ASSERTION} {EXCEPTION} ILL TRAP unreachable-call missing-return",
}
_FAMILY_OF = {kind: family for family, kinds in _FAMILIES.items() for kind in kinds.split()}

# Their top frame is a call of the allocator, which most programs wrap.
_AT_ALLOCATOR = frozenset(
    f"{LEAK} double-free bad-free alloc-dealloc-mismatch new-delete-type-mismatch calloc-overflow "
    "allocation-size-too-big bad-malloc_usable_size invalid-allocation-alignment".split()
)

# Every other headline starts with its kind.
_HEADLINES = {
    "attempting double-free": "double-free",
    "attempting to call malloc_usable_size": "bad-malloc_usable_size",
    "attempting ": "bad-free",
    "requested allocation size": "allocation-size-too-big",
    "allocator is out of memory": "out-of-memory",
    "out of memory": "out-of-memory",
    "specified RSS limit exceeded": "rss-limit-exceeded",
    "calloc parameters overflow": "calloc-overflow",
    "invalid allocation alignment": "invalid-allocation-alignment",
}

# gcc's runtime does not name the kind. The names are clang's.
_UBSAN_MESSAGES = (
    ("signed integer overflow|negation of|division of .* by -1", "signed-integer-overflow"),
    ("unsigned integer overflow", "unsigned-integer-overflow"),
    ("division by zero", "integer-divide-by-zero"),
    ("shift exponent", "invalid-shift-exponent"),
    ("left shift of", "invalid-shift-base"),
    ("index .* out of bounds", "out-of-bounds-index"),
    ("null pointer passed as", "invalid-null-argument"),
    ("null pointer returned", "invalid-null-return"),
    ("applying .*offset", "nullptr-with-offset"),
    (".* null pointer", "null-pointer-use"),
    (".* misaligned address", "misaligned-pointer-use"),
    (".* with insufficient space", "insufficient-object-size"),
    ("pointer index expression|(addition|subtraction) of unsigned offset", "pointer-overflow"),
    ("load of value .* type '(const |volatile )*(_Bool|bool)'", "invalid-bool-load"),
    ("load of value", "invalid-enum-load"),
    ("variable length array", "non-positive-vla-index"),
    (".* outside the range of representable", "float-cast-overflow"),
    ("execution reached an unreachable", "unreachable-call"),
    ("execution reached the end", "missing-return"),
    ("passing zero to", "invalid-builtin-use"),
    (".* does not point to an object", "dynamic-type-mismatch"),
)

# By the number in clang's trap instruction, up to clang 19. A trap tells less than a report, so
# some stand for several kinds.
_TRAPS = {
    0: "signed-integer-overflow",
    1: "unreachable-call",
    3: "integer-divide-by-zero",
    4: "dynamic-type-mismatch",
    5: "float-cast-overflow",
    6: "function-type-mismatch",
    7: "implicit-conversion",
    8: "invalid-builtin-use",
    10: "invalid-value-load",
    11: "missing-return",
    12: "signed-integer-overflow",
    13: "signed-integer-overflow",
    16: "invalid-null-argument",
    17: "invalid-null-return",
    18: "out-of-bounds-index",
    19: "pointer-overflow",
    20: "invalid-shift",
    21: "signed-integer-overflow",
    22: "invalid-pointer-use",
    23: "alignment-assumption",
    24: "non-positive-vla-index",
}
_FAMILY_OF |= dict.fromkeys(
    ("invalid-shift", "invalid-shift-base", "invalid-shift-exponent"), "shift"
)
_FAMILY_OF["invalid-pointer-use"] = "memory"


def family(kind: str) -> str:
    return "memory" if kind.endswith("-param-overlap") else _FAMILY_OF.get(kind, kind)


def is_at_allocator(kind: str) -> bool:
    return kind in _AT_ALLOCATOR


def as_word(kind: str) -> str:
    """A kind goes into file names."""
    return re.sub(r"[^\w-]", "", kind, flags=re.ASCII).lstrip("-")[:60] or "unknown"


def from_headline(words: str) -> str:
    """For a report that was cut off before its summary."""
    matches = (kind for start, kind in _HEADLINES.items() if words.startswith(start))
    return next(matches, words.split(" ")[0])


def from_ubsan_message(message: str) -> str:
    matches = (kind for pattern, kind in _UBSAN_MESSAGES if re.match(pattern, message))
    return next(matches, "undefined-behavior")


def from_trap(number: int) -> str:
    return _TRAPS.get(number, "undefined-behavior")

"""Decodes a function of x86-64, and follows its jumps and its pointers."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import capstone

Edges = Mapping[int, Sequence[int]]

_MEMORY = re.compile(r"(?:(?P<size>\w+) ptr )?(?P<segment>\w\w:)?\[(?P<sum>.+)\]")
_PART_OF = {
    part: whole
    for whole, *parts in (
        *((f"r{x}x", f"e{x}x", f"{x}x", f"{x}l") for x in "abcd"),
        *((f"r{x}", f"e{x}", x, f"{x}l") for x in ("si", "di", "bp")),
        *((f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)),
    )
    for part in (whole, *parts)
}
_ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
_CLOBBERED = (*_ARGUMENTS, "rax", "r10", "r11")
_ONLY_READ = ("cmp", "test", "push", "bt", "ucomis", "comis", "call", "j", "div", "idiv", "mul")
_FIXED_TABLE = re.compile(r"\*8 \+ (0x[0-9a-f]{6,})\]")
_TYPE_PREFIX = b"\xeb\x06v2"  # before clang 17, UBSan starts a function with a jump over its type
_FAR = re.compile(r"0x[0-9a-f]{6}")  # no field's offset, but a global's or the shadow's address


class Instruction(NamedTuple):
    address: int
    end: int
    mnemonic: str
    operands: tuple[str, ...]

    @property
    def is_jump(self) -> bool:
        return self.mnemonic.startswith("j")

    @property
    def is_trap(self) -> bool:
        return self.mnemonic in ("ud1", "ud2", "int3", "hlt")

    @property
    def target(self) -> int | None:
        """Where a direct call or jump goes."""
        is_direct = (self.is_jump or self.mnemonic == "call") and self.operands[0][0].isdigit()
        return int(self.operands[0], 0) if is_direct else None

    @property
    def slot(self) -> int | None:
        """The global that its last operand names, such as an entry of the offset table."""
        named = re.search(r"\[rip ([-+]) (\w+)\]", "".join(self.operands[-1:]))
        return self.end + int(named[1] + named[2], 0) if named else None


class Points(IntEnum):
    """Where a pointer leads. In a sum the highest wins, since the rest is then an index."""

    DATA = 1  # to what the function was given
    STACK = 2
    GLOBAL = 3


class Access(NamedTuple):
    points: Points
    is_byte: bool
    is_write: bool


def decode(code: bytes, start: int) -> Iterator[Instruction]:
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    done = 0
    if code.startswith(_TYPE_PREFIX):
        done = 8
        yield Instruction(start, start + done, "nop", ())
    while done < len(code):
        for address, size, mnemonic, operands in decoder.disasm_lite(code[done:], start + done):
            if mnemonic == "ud1" and not operands:  # Capstone leaves out those of UBSan's trap
                size += {b"\x00": 1, b"\x40": 2}.get(code[done + size : done + size + 1], 0)
            done += size
            words = tuple(filter(None, operands.split(", ")))
            yield Instruction(address, address + size, mnemonic.split()[-1], words)
            if mnemonic == "ud1":
                break
        else:
            return


def switches(
    code: Mapping[int, Instruction], read: Callable[[int, int], bytes]
) -> dict[int, list[int]]:
    """Returns where each jump through a register may go, by the last table named before it."""
    # Their entries are distances from the table, or else addresses in a program at a fixed place.
    named: dict[int, tuple[int, bool]] = {}
    for at, each in code.items():
        if each.mnemonic == "lea" and each.slot:
            named[at] = each.slot, True
        elif fixed := _FIXED_TABLE.search("".join(each.operands)):
            named[at] = int(fixed[1], 16), False
    starts = {start for start, _ in named.values()}

    def targets(start: int, is_relative: bool) -> Iterator[int]:
        size = 4 if is_relative else 8
        for at in itertools.count(start, size):
            target = start * is_relative + int.from_bytes(read(at, size), "little", signed=True)
            if target not in code or (at != start and at in starts):
                return
            yield target

    found, last = {}, list[int]()
    for at, each in code.items():
        last = (at in named and list(dict.fromkeys(targets(*named[at])))) or last
        if each.is_jump and each.target is None and not each.slot:
            found[at] = last
    return found


def reach(starts: Iterable[int], edges: Edges) -> set[int]:
    """Returns `starts` and all that follows from them."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = [each for each in edges.get(waiting.pop(), ()) if each not in found]
        found.update(new)
        waiting += new
    return found


def reverse(edges: Edges) -> dict[int, list[int]]:
    backwards: dict[int, list[int]] = {at: [] for at in edges}
    for at, following in edges.items():
        for each in following:
            backwards.setdefault(each, []).append(at)
    return backwards


def in_loops(candidates: Iterable[int], edges: Edges) -> set[int]:
    """Returns the candidates that lie on a cycle. `edges` has every node as a key."""
    for _ in range(2):  # most code is before or after all cycles, and goes in linear time
        entering = {at: len(before) for at, before in reverse(edges).items()}
        free = [at for at, count in entering.items() if not count]
        for at in free:
            for each in edges[at]:
                entering[each] -= 1
                if not entering[each]:
                    free.append(each)
        edges = reverse({at: following for at, following in edges.items() if entering[at]})
    backwards, looping = reverse(edges), set[int]()
    for at in candidates:
        if at in edges and at not in looping and at in (after := reach(edges[at], edges)):
            looping |= after & reach([at], backwards)
    return looping.intersection(candidates)


def accesses(
    code: Mapping[int, Instruction], edges: Edges, entry: int, results: Mapping[int, Points]
) -> dict[int, Access]:
    """Returns the instructions that go through a known pointer. `results` has those of calls.

    Only whole copies and sums keep a pointer known. Sanitizers shift or mask it to find its shadow,
    so their accesses are left out, and every build of a function gives much the same answer.
    """
    found: dict[int, Access] = {}
    known = {entry: dict.fromkeys(_ARGUMENTS, Points.DATA) | {"rsp": Points.STACK}}
    waiting = [entry]
    while waiting:
        at = waiting.pop()
        after, access = _step(code[at], known[at])
        if at in results:
            after["rax"] = results[at]
        if access:
            found[at] = access
        for each in edges[at]:
            if each not in known or after.keys() - known[each].keys():
                known[each] = after | known.get(each, {})
                waiting.append(each)
    return found


def _step(
    instruction: Instruction, before: dict[str, Points]
) -> tuple[dict[str, Points], Access | None]:
    """Returns the pointers in registers and stack slots after an instruction, and its access."""
    _, _, mnemonic, operands = instruction
    after, access = dict(before), None
    if mnemonic == "call":
        return {place: after[place] for place in after if place not in _CLOBBERED}, None
    if not operands or mnemonic == "nop":
        return after, None

    value = before.get(operands[-1])
    changes_first = not mnemonic.startswith(_ONLY_READ)
    if memory := next(filter(None, map(_MEMORY.fullmatch, operands)), None):
        terms = re.split(" [-+] ", memory["sum"])
        points = max((before[term] for term in terms if term in before), default=None)
        if terms[0] == "rip":
            points = Points.GLOBAL
        elif memory["segment"] or _FAR.match(terms[-1]):
            points = None
        if mnemonic == "lea":
            value = points
        elif points:
            is_write = changes_first and memory[0] == operands[0]
            access = Access(points, memory["size"] == "byte", is_write)
            if memory["size"] == "qword" and not is_write:
                value = points if points is Points.DATA else before.get(memory[0])

    if changes_first and operands[0] != "rsp":
        old = after.pop(_PART_OF.get(operands[0], operands[0]), None)
        if mnemonic in ("add", "sub", "inc", "dec") or mnemonic.startswith("cmov"):
            value = max(filter(None, (old, value)), default=None)
        elif mnemonic == "and" and old is Points.STACK:  # which aligns a frame
            value = old
        elif mnemonic not in ("mov", "lea"):
            value = None
        is_slot = access and access.points is Points.STACK and operands[0].startswith("qword")
        if value and (is_slot or _PART_OF.get(operands[0]) == operands[0]):
            after[operands[0]] = value
    return after, access

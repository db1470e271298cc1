"""What a build's files tell of one function, for judging whether it is an abort helper."""

from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import NamedTuple


class Holds(Enum):
    """What a parameter or a result holds, by its type."""

    TEXT = auto()  # a pointer to char, or a string
    BYTES = auto()  # a pointer to numbers or to pointers
    STREAM = auto()  # an object that collects text, as the temporary of a CHECK macro does
    OBJECT = auto()
    ADDRESS = auto()  # a pointer to void
    TRUTH = auto()
    SIZE = auto()
    NUMBER = auto()


class Parameter(NamedTuple):
    name: str
    holds: Holds


@dataclass(frozen=True)
class Declaration:
    parameters: tuple[Parameter, ...]
    result: Holds | None = None
    variadic: bool = False  # or it takes a va_list
    noreturn: bool = False


class Action(Flag):
    """What code does, apart from its instrumentation and the insides of the language's library."""

    NOTHING = 0
    PRINTS = auto()  # or formats, or throws
    ASSERTS = auto()  # with the C library's macro
    TAKES_INPUT = auto()
    EXAMINES = auto()  # reads single bytes through a pointer, or compares or parses strings
    READS = auto()  # anything larger through a pointer
    WRITES = auto()  # to a global, or through a pointer
    LOOPS = auto()
    CALLS_OTHER = auto()  # a library's function that has no part in reporting


@dataclass(frozen=True)
class Behaviour:
    """What a function's machine code does. The actions include those of its callees."""

    is_inlined: bool
    returns: bool
    stops: int  # how many of its lines end the program
    actions: Action
    direct: Action  # those of its own lines
    surviving: Action  # those after which it may still return
    before_stop: Action  # those on the way to the frame's own call, and in that call

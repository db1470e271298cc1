"""What a function's name, file and library say about it."""

import os
import re
from collections.abc import Collection

from sidecar.model.crash import Frame

_RUNTIME_MODULE = re.compile(
    r"(ld-linux.*|linux-vdso|libsidecar-\w+|libclang_rt\..*"
    r"|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi|unwind|asan|ubsan|lsan))\.so.*"
)
_RUNTIME_FUNCTION = re.compile(
    r"_{2,3}(interceptor|[almt]san|ubsan|sanitizer|interception|afl|cxa|cxx|gnu_cxx|libc|clang)"
    r"|(std|fuzzer)::|operator (new|delete)|_start$|__wrap_LLVMFuzzer|LLVMFuzzerRunDriver"
    r"|ExecuteFilesOnyByOne|(printf|scanf)_common|.*InterceptorCommon$"
)
_RUNTIME_FILE = re.compile(r"/compiler-rt/|/libsanitizer/|/include/c\+\+/|/usr/include/(.*/)?bits/")
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")

_CLONE = re.compile(
    r"(\.(part|isra|constprop|cold|lto_priv|llvm|localalias)(\.\d+)?)+$|\[abi:\w+\]"
)
_OPERATOR = re.compile(r"operator(\(\)|\[\]|[<>=!+\-*/%&|^~,]+| [\w ]+(\[\])?)")
_BRACKETS = re.compile(r"\([^()]*\)|<[^<>]*>|\{[^{}]*\}|\[clone [^\]]*\]")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_ABORT_WORD = re.compile(
    r"x?(abort|assert|panic|fatal).*|die|dying|fail|failed|failure|bail|bug|crash|oops|croak"
    r"|error|err|terminate|unreachable|throw|trap|halt|ensure|expect|require|unwrap"
)
_ALLOCATOR_WORD = re.compile(
    r"x?(m|c|re|z|zm|zc|de|v)?alloc(ate|ator|array)?|x?(str|strn|mem|wcs)dup|x?free|x?new|memalign"
)
# bfd_getl32, read_u16, LoadBE64, put_byte, my_memcpy: whoever calls them chose the bounds.
_ACCESSOR = re.compile(
    r"(?i)(^|_)((get|put|read|write|load|store|peek)_?([lb]e?|u|s|i|u?int|signed)?_?"
    r"(8|16|24|32|64|byte|word)_?([lb]e|t)?|x?(mem(cpy|move|set|cmp)|strl?(cpy|cat|len)))$"
)


def plain_name(function: str) -> str:
    """Without return type, template arguments, parameters or a clone's suffix."""
    name = _CLONE.sub("", function).replace("(anonymous namespace)::", "")
    operator = _OPERATOR.search(name)
    if operator:
        name = f"{name[: operator.start()]}\0{name[operator.end() :]}"
    while (shorter := _BRACKETS.sub("", name)) != name:
        name = shorter
    name = re.sub(r" (const|volatile|&&?|noexcept)\b", "", name).rstrip(" &")
    name = name.rpartition(" ")[2].lstrip("*&")
    return (name.replace("\0", operator[0]) if operator else name) or function


def short_name(function: str) -> str:
    """Without its namespaces and class too, which gcc leaves out for some functions."""
    return plain_name(function).rpartition("::")[2]


def is_own(frame: Frame, intercepted: Collection[str]) -> bool:
    """`intercepted` holds the libc functions that a runtime defines inside the frame's module."""
    if not frame.module or _RUNTIME_MODULE.fullmatch(os.path.basename(frame.module)):
        return False
    if frame.function and _RUNTIME_FUNCTION.match(plain_name(frame.function)):
        return False
    if frame.file:
        return not _RUNTIME_FILE.search(frame.file)
    return frame.function not in intercepted and not frame.module.startswith(_SYSTEM_FOLDERS)


def _has_word(frame: Frame, word: re.Pattern[str]) -> bool:
    words = _WORD.findall(short_name(frame.function or ""))
    return any(word.fullmatch(each.lower()) for each in words)


def is_abort_helper(frame: Frame) -> bool:
    return _has_word(frame, _ABORT_WORD)


def is_allocation_wrapper(frame: Frame) -> bool:
    """By the name's last word: xmalloc and bfd_zalloc wrap, alloc_table and free_list do not."""
    words = [word.lower() for word in _WORD.findall(short_name(frame.function or ""))]
    wraps = bool(words and _ALLOCATOR_WORD.fullmatch(words[-1]))
    return wraps or any(re.fullmatch("x?(m|c|re)alloc", word) for word in words)


def is_accessor(frame: Frame) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", short_name(frame.function or ""))
    return bool(_ACCESSOR.search(name))

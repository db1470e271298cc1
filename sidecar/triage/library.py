"""What the functions of the languages' libraries and of the sanitizers do, by their symbols."""

import functools
import re

from sidecar.model.function import Action

_VARIANT = re.compile(
    r"^_*(interceptor_(trampoline_)?_*)?(isoc\d\d_|IO_|[am]san_(?=mem))?|(_chk|_unlocked|64)$"
)
_INSTRUMENTATION = re.compile(
    r"_*((a|hwa|l|m|t|ub)san_(?!mem(cpy|move))|sanitizer_|sancov|afl_|cmplog_|llvm_|gcov_|sidecar_)"
    r"|_*(stack_chk|tls_get_addr|cyg_profile|Unwind_Resume|clang_call_terminate)"
)
_NEVER_RETURNS = re.compile(
    r"abort|exit|Exit|quick_exit|v?errx?|assert(_perror)?_fail|(sig)?longjmp|pthread_exit"
    r"|cxa_(re)?throw|cxa_throw_\w+|cxa_bad_\w+|Unwind_Resume|stack_chk_fail|clang_call_terminate"
    r"|ZSt9terminatev|ZN?St(3__1)?\d+(__throw_|rethrow_exception|__glibcxx_assert_fail).*"
    r"|asan_report_(load|store)(\d+|_n)|msan_warning\w*_noreturn|ubsan_handle_\w+_abort"
    r"|ubsan_handle_(builtin_unreachable|missing_return)|[ZR].*4core9panicking.*"
)
_CXX_OR_RUST = r"ZN?K?(St|S[abiods]|9__gnu_cxx)|Z(nw|na|dl|da)|cxa_|[ZR].*(4core|3std|5alloc)\d"
# The first that fits holds. A compiler turns printf into puts or fwrite, and sprintf into strcpy.
_ACTIONS = {
    Action.ASSERTS: r"assert(_perror)?_fail",
    Action.TAKES_INPUT: (
        r"f?getw?c|getchar|fgetw?s|getline|getdelim|fread|p?readv?|recv(from|msg)?|v?f?scanf|uflow"
        r"|accept4?|p?poll|p?select|epoll_p?wait|getopt(_long)?|ZNSi.*|ZN?St.*(7getline|St?rs).*"
        r"|ZNSt3__113basic_istream.*|[ZR].*3std(2fs|2io5stdio5stdin).*"
    ),
    Action.EXAMINES: (
        r"(str|strn|mem|b)(case)?cmp|memchr|memmem|str(str|c?spn|pbrk|tok(_r)?|sep)|strto\w+"
        r"|ato(i|ll?|f)|v?sscanf"
    ),
    Action.PRINTS: (
        r"v?(f|d|s|sn|as)?w?printf|f?putw?[sc]|putchar|fwrite|writev?|overflow|perror|psignal"
        r"|v?syslog|v?(err|warn)x?|error(_at_line)?|backtrace\w*|cxa_throw|ZNSo.*"
        r"|ZN?St.*(ostream|Stls).*|ZStls.*|[ZR].*(9panic_fmt|6_print|7_eprint).*"
    ),
    Action.NOTHING: (
        r"|fflush|fsync|fileno|isatty|f(un)?lockfile|errno_location|(xpg_)?strerror(_r)?|strlen"
        r"|strr?chr|basename|(secure_)?getenv|get(pid|tid)|time|gettimeofday|clock(_gettime)?"
        r"|(local|gm|c)time(_r)?|strftime|pthread_(self|mutex_(un)?lock)|raise|kill|signal"
        rf"|d?c?gettext|free|memset|{_NEVER_RETURNS.pattern}|({_CXX_OR_RUST}).*"
    ),
}


@functools.lru_cache(maxsize=1 << 12)
def _plain(symbol: str) -> str:
    """Strips what tells an interceptor or a checked variant from the function itself."""
    return _VARIANT.sub("", symbol)


@functools.lru_cache(maxsize=1 << 12)
def action_of(symbol: str) -> Action:
    fitting = (action for action, names in _ACTIONS.items() if re.fullmatch(names, _plain(symbol)))
    return next(fitting, Action.CALLS_OTHER)


def is_instrumentation(symbol: str) -> bool:
    return bool(_INSTRUMENTATION.match(symbol))


def is_known(symbol: str) -> bool:
    """Tells whether a function is a runtime's, so that its code need not be read."""
    return is_instrumentation(symbol) or action_of(symbol) is not Action.CALLS_OTHER


def never_returns(symbol: str) -> bool:
    return bool(_NEVER_RETURNS.fullmatch(_plain(symbol)))


def may_give_data(symbol: str) -> bool:
    """Tells whether a function's result may point to the program's data."""
    is_plumbing = _plain(symbol).startswith(("errno_location", "cxa_", "ZNSo"))
    return not is_plumbing and not is_instrumentation(symbol)

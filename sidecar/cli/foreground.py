"""Runs the fuzzer so that it behaves as it would without us: same terminal, same signals."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sidecar.model.errors import SetupError

_PASSED_ON = {
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
_FROM_KERNEL = 0x80  # SI_KERNEL: the terminal sent it, to the fuzzer too


@dataclass(frozen=True)
class Ended:
    status: int  # as a shell gives it
    told_to_quit: bool  # we were, by SIGTERM or SIGHUP, and should not linger


def run_in_foreground(
    words: Sequence[str], environment: Mapping[str, str], each_second: Callable[[], None]
) -> Ended:
    waited = {*(s for s in _PASSED_ON if signal.getsignal(s) != signal.SIG_IGN), signal.SIGCHLD}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, waited)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

    try:
        try:
            fuzzer = subprocess.Popen(words, env=environment, close_fds=False, preexec_fn=unblock)
        except OSError as error:
            raise SetupError(
                f"{words[0]} cannot be run: {error.strerror}. Check the command after `--`."
            ) from error
        told_to_quit = False
        while fuzzer.poll() is None:
            caught = signal.sigtimedwait(waited, 1)
            if caught is None:
                each_second()
            elif caught.si_signo != signal.SIGCHLD:
                told_to_quit |= caught.si_signo in (signal.SIGTERM, signal.SIGHUP)
                if caught.si_code != _FROM_KERNEL or (
                    caught.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()
                ):
                    fuzzer.send_signal(caught.si_signo)
        while caught := signal.sigtimedwait(waited, 0):  # what ended the fuzzer must not end us
            told_to_quit |= caught.si_signo in (signal.SIGTERM, signal.SIGHUP)
    finally:
        unblock()
    status = fuzzer.returncode
    return Ended(128 - status if status < 0 else status, told_to_quit)

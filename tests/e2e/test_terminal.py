"""`sidecar run` on a real terminal, under a shell with job control."""

import contextlib
import fcntl
import os
import pty
import re
import shlex
import signal
import struct
import subprocess
import termios

import pytest
from support.campaigns import afl_fuzz, fuzzer_stats
from support.unsaved import SEEDS, assert_tap_found, fuzzers
from support.waiting import wait_for

CTRL_C, CTRL_Z = "\x03", "\x1a"
SHOW_CURSOR, HIDE_CURSOR = "\x1b[?25h", "\x1b[?25l"


class Terminal:
    def __init__(self, shell):
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        os.set_blocking(self._master, False)
        environment = shell.environment({"TERM": "xterm", "PS1": "prompt:$?:", "HISTFILE": ""})
        del environment["AFL_NO_UI"]
        self._bash = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            cwd=shell.folder,
            env=environment,
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self._unread = ""
        self.prompt()

    def type(self, keys):
        os.write(self._master, keys.encode())

    def command(self, *words):
        self.type(shlex.join(map(str, words)) + "\n")

    def read(self):
        """A terminal that nobody reads blocks the fuzzer."""
        with contextlib.suppress(BlockingIOError):
            while True:
                self._unread += os.read(self._master, 1 << 16).decode(errors="replace")
        return self._unread

    def until(self, pattern):
        """What appeared since the last call, up to the end of `pattern`."""
        end = wait_for(lambda: re.search(pattern, self.read()), pattern).end()
        shown, self._unread = self._unread[:end], self._unread[end:]
        return shown

    def prompt(self):
        """What appeared before the next prompt, and the last command's exit status."""
        shown, _, status = self.until(r"prompt:\d+:").rpartition("prompt:")
        return shown, int(status[:-1])

    def hang_up(self):
        """bash passes it on to its jobs."""
        if self._bash.poll() is None:
            os.close(self._master)
            self._bash.wait(30)

    def close(self):
        print(self._unread[-3000:])
        self.hang_up()


@pytest.fixture
def terminal(shell, programs):
    """With afl-fuzz's screen showing."""
    shell.files("seeds", *SEEDS)
    plain, asan = (programs.build("unsaved.c", kind) for kind in ("afl", "asan-only"))
    words = ["sidecar", "run", "-w", asan, "--no-spare", "--", *afl_fuzz(plain)]
    with contextlib.closing(Terminal(shell)) as terminal:
        terminal.command(*words)
        assert HIDE_CURSOR in terminal.until("process timing")
        yield terminal


def test_ctrl_c_ends_the_screen_as_usual_and_our_summary_follows(shell, terminal):
    wait_for(lambda: terminal.read() and shell.bugs(), "a bug")
    terminal.type(CTRL_C)
    shown, status = terminal.prompt()

    theirs, farewell, ours = shown.partition("Have a nice day!")
    assert status == 0 and farewell and "Testing aborted by user" in theirs
    assert "new_pattern" in ours and "new_pattern" not in theirs
    assert shown.rfind(SHOW_CURSOR) > shown.rfind(HIDE_CURSOR)
    assert_tap_found(shell)
    assert shell.daemon_pid() is None and not shell.rings()


def test_ctrl_z_is_ignored_as_afl_fuzz_ignores_it(shell, terminal):
    terminal.type(CTRL_Z)
    assert "prompt:" not in terminal.until(r"(?s)\^Z.*process timing.*process timing")
    os.kill(int(fuzzer_stats(shell.out / "default")["fuzzer_pid"]), signal.SIGTERM)
    shown, status = terminal.prompt()
    assert status == 0 and "executions" in shown.partition("Have a nice day!")[2]


def test_ctrl_z_suspends_a_fuzzer_that_heeds_it_and_fg_continues_it(shell, programs):
    asan = programs.build("unsaved.c", "asan-only")
    script = "echo re''ady; read answer; exit $answer"
    with contextlib.closing(Terminal(shell)) as terminal:
        terminal.command("sidecar", "run", "-o", "out", "-w", asan, "--", "sh", "-c", script)
        terminal.until("ready")
        terminal.type(CTRL_Z)
        assert terminal.prompt()[1] == 128 + signal.SIGTSTP
        # The daemon is no part of the job.
        state = shell.run("ps", "-o", "stat=", "-p", shell.daemon_pid()).stdout
        assert "T" not in state
        terminal.type("fg\n7\n")
        assert terminal.prompt()[1] == 7


def test_closing_the_terminal_leaves_no_fuzzer_daemon_or_ring(shell, terminal):
    wait_for(lambda: terminal.read() and shell.status()["executions"], "the tap")
    terminal.hang_up()
    wait_for(lambda: shell.daemon_pid() is None, "the daemon's end")
    assert not fuzzers(shell.status())["default"]["running"] and not shell.rings()

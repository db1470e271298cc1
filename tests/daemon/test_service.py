"""The daemon as a service: systemd's protocol and units, reloads, metrics and on_new_bug."""

import json
import re
import signal
import socket
import sys
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.campaigns import afl_fuzz
from support.checking import LIBFUZZER
from support.commands import BIN
from support.programs import tool
from support.waiting import wait_for


class Service:
    """A daemon on the folder `corpus`, with the socket that systemd would listen on."""

    def __init__(self, shell, build):
        self._shell = shell
        self.settings = {"out": "out", "builds": [str(build)], "corpus": ["corpus"]}
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(shell.folder / "notify"))
        self.socket.settimeout(90)
        shell.files("corpus", b".")

    def write(self, **changes):
        lines = (f"{k} = {json.dumps(v)}\n" for k, v in (self.settings | changes).items())
        (self._shell.folder / "c.toml").write_text("".join(lines))

    def start(self, **changes):
        self.settings |= changes
        self.write()
        env = {"NOTIFY_SOCKET": self.socket.getsockname(), "WATCHDOG_USEC": "4000000"}
        self.process = self._shell.start("sidecar", "attach", "--config", "c.toml", env=env)
        self.hear("READY=1")

    def hear(self, pattern):
        while not re.search(pattern, self.socket.recv(4096).decode()):
            pass

    def reload(self, **changes):
        self.write(**changes)
        self.process.send_signal(signal.SIGHUP)
        self.hear("RELOADING=1")
        self.hear("READY=1")

    def scrape(self):
        host, port = re.findall(r"metrics host=(\S+) port=(\d+)", self.process.output)[-1]
        assert host == "127.0.0.1"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        text = opener.open(f"http://{host}:{port}/metrics").read().decode()
        families = text_string_to_metric_families(text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


@pytest.fixture
def service(shell, programs):
    service = Service(shell, programs.build("faults.c", "asan", *LIBFUZZER))
    with service.socket:
        yield service


def test_systemd_hears_of_readiness_life_figures_and_a_clean_stop(shell, service):
    service.start()
    service.hear("WATCHDOG=1")
    service.hear("WATCHDOG=1")
    shell.files("corpus", b"H")
    service.hear("STATUS=.*2 checked.*1 open bug")
    service.process.terminate()
    service.hear("STOPPING=1")
    assert service.process.wait(90) == 0 and "metrics" not in service.process.output


def test_the_journal_gets_priorities(shell, service):
    service.write()
    shell.files("corpus", b"H")
    command = "JOURNAL_STREAM=$(stat -Lc %d:%i log) sidecar attach --config c.toml --once 2>log"
    shell.run("sh", "-c", f"touch log; {command}")
    log = (shell.folder / "log").read_text()
    assert log.startswith("<6>daemon started") and "\n<4>new bug" in log


def test_a_reload_adds_a_build_and_a_suppression(shell, service, programs):
    shell.files("corpus", b"H", b"M")
    service.start()
    shell.wait_for_bugs("overflow")
    builds = [*service.settings["builds"], str(programs.build("faults.c", "msan", *LIBFUZZER))]
    service.reload(builds=builds, suppress="function:overflow")
    states = {bug["function"]: bug["state"] for bug in shell.wait_for_bugs("undefined")}
    assert states == {"overflow": "muted", "undefined": "open"}


def test_a_bad_reload_keeps_the_old_settings_and_says_why(shell, service):
    service.start(metrics=0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for change, why in (
            ({"timeuot": 5}, "Did you mean timeout"),
            ({"builds": ["absent"]}, "does not exist"),
            ({"out": "elsewhere"}, "Restart it"),
            ({"on_new_bug": "./absent"}, "not executable"),
            ({"metrics": taken.getsockname()[1]}, "Choose another address"),
        ):
            service.reload(suppress="function:*", **change)
            assert why in service.process.output.splitlines()[-1]
    shell.files("corpus", b"H")
    assert shell.wait_for_bugs("overflow")[0]["state"] == "open"
    assert service.scrape()["sidecar_bugs", "open"] == 1
    shell.wait_for_status(lambda now: "reload was refused" in str(now["warnings"]))
    service.reload()
    shell.wait_for_status(lambda now: not now["warnings"])


def test_metrics_follow_the_status_beside_a_scraper_that_hangs(shell, service):
    shell.files("corpus", b"H", b"U")
    service.start(metrics=0)
    port = int(re.search(r"port=(\d+)", service.process.output)[1])
    with socket.create_connection(("127.0.0.1", port)):
        shell.wait_for_status(lambda now: (now["checked"], now["bugs"]) == (3, 2))
        metrics = service.scrape()
        assert metrics["sidecar_build_checks_total", "asan"] == 3
        assert (metrics["sidecar_bugs", "open"], metrics[("sidecar_backlog",)]) == (2, 0)
        assert service.process.stop(signal.SIGTERM) == 0


def hook(code):
    return [sys.executable, "-c", f"import os, sys, time\n{code}", "$(touch ran); *"]


def told(shell):
    file = shell.folder / "told"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


TELL = "assert sys.argv[1] == '$(touch ran); *'\nopen('told', 'a').write(sys.stdin.read())"


def test_on_new_bug_gets_each_bug_once_as_json_and_no_shell(shell, service):
    shell.files("corpus", b"H", b"H2", b"U", b"S")
    service.write(on_new_bug=hook(TELL), suppress="function:stray")
    for _ in range(2):
        shell.sidecar("attach", "--config", "c.toml", "--once")
    wanted = [bug["id"] for bug in shell.bugs() if bug["state"] == "open"]
    assert [bug["id"] for bug in told(shell)] == wanted and len(wanted) == 2
    assert not (shell.folder / "ran").exists()


def test_a_command_that_hangs_stalls_nothing_and_a_kill_skips_no_bug(shell, service):
    shell.files("corpus", b"H")
    service.start(on_new_bug=hook("open('hanging', 'w')\nwhile True: print('x' * 999)"))
    wait_for((shell.folder / "hanging").exists)
    shell.files("corpus", b"U")
    shell.wait_for_bugs("overflow", "wrap")
    service.process.stop(signal.SIGKILL)
    service.start(on_new_bug=hook(f"{TELL}\nsys.exit('no route')"))
    wait_for(lambda: service.process.output.count('status=1 said="no route"') == 2)
    assert [bug["function"] for bug in told(shell)] == ["overflow", "wrap"]
    assert "on_new_bug failed" in shell.status()["warnings"][0]


def test_the_installed_units_pass_systemds_own_check(shell):
    configs, out = shell.files("root/etc/fuzz-sidecar"), shell.folder / "100% of it"
    fuzzers = "[fuzzers]\nmain = 'afl-fuzz -i seeds -- ./t'"
    (configs / "png.toml").write_text(f"out = '{out}'\nbuilds = ['t.asan']\n{fuzzers}")
    assert "--user" in shell.refuses("service", "install", "--root", "root")
    said = shell.sidecar("service", "install", "--root", "root", "--user", "daemon").stdout
    assert "enable --now fuzz-sidecar@png fuzz-sidecar-afl@png.main\n" in said

    units = shell.folder / "root/etc/systemd/system"
    assert f"ExecStart={BIN}/sidecar attach" in (units / "fuzz-sidecar@.service").read_text()
    drop_in = (units / "fuzz-sidecar@png.service.d/sidecar.conf").read_text()
    assert f'ReadWritePaths="-{shell.folder}/100%% of it"' in drop_in
    names = ("fuzz-sidecar@png.service", "fuzz-sidecar-afl@png.main.service", "sidecar.slice")
    env = {"SYSTEMD_UNIT_PATH": f"{units}:"}
    done = shell.run(tool("systemd-analyze"), "verify", *names, env=env)
    assert "sidecar" not in done.stdout + done.stderr


def test_a_packager_names_where_the_program_will_be(shell):
    shell.sidecar("service", "install", "--root", "root", "--program", "/usr/lib/x/sidecar")
    for unit in (shell.folder / "root/etc/systemd/system").glob("*.service"):
        assert "ExecStart=/usr/lib/x/sidecar " in unit.read_text()
        assert str(shell.folder) not in unit.read_text()


def test_the_fuzzers_unit_starts_a_tapped_afl_fuzz(shell, service, programs):
    shell.files("seeds", b"seed")
    service.start(builds=[str(programs.build("quiet.c", "asan"))], corpus=[])
    words = json.dumps(list(map(str, afl_fuzz(programs.build("quiet.c", "afl")))))
    with (shell.folder / "c.toml").open("a") as file:
        file.write(f"[fuzzers]\nmain = {words}\n")
    assert "It has c.main" in shell.refuses("service", "fuzz", "c.mian", "--config", "c.toml")
    shell.start("sidecar", "service", "fuzz", "c.main", "--config", "c.toml")
    shell.wait_for_bugs("overflow", "wrap")
    shell.wait_for_status(lambda now: now["executions"] and now["fuzzers"][0]["tapped"])
    assert (shell.out / "main/queue").is_dir()

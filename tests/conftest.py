import contextlib
import os
import signal
import subprocess

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support.causes import Suite  # noqa: E402
from support.commands import BIN, Shell  # noqa: E402
from support.programs import Programs  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The commands under test are those beside this Python, and the user's own settings stay out.
os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
for _name in list(os.environ):
    if _name.startswith("AFL_") or _name.endswith("SAN_OPTIONS"):
        del os.environ[_name]
os.environ["SIDECAR_LIBCXX"] = "off"  # or one that the user has cached would be linked

# A suite that runs in the background inherits an ignored SIGINT, and would hand that on.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def quick_tests_start_no_process(request, monkeypatch):
    if request.node.get_closest_marker("quick"):
        for module, name in ((subprocess, "Popen"), (os, "fork"), (os, "posix_spawn")):
            monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("it starts a process"))


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    shared = tmp_path_factory.getbasetemp().parent / "compiled" if is_worker else None
    if shared:
        shared.mkdir(exist_ok=True)
    return Programs(tmp_path_factory.mktemp("programs"), shared)


@pytest.fixture(scope="session")
def suite(tmp_path_factory):
    return Suite(tmp_path_factory.mktemp("causes"))


@pytest.fixture
def shell(tmp_path):
    with contextlib.closing(Shell(tmp_path.resolve())) as shell:
        yield shell

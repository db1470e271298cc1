"""Turns the files that an afl-fuzz instance saved into the bytes that its target received."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from sidecar.bindings.files import TAP
from sidecar.launch.instances import Instance
from sidecar.model.target import Target
from sidecar.model.text import printable

_SCRIPT = Path(__file__).with_name("post_process.py")
_SECONDS = 4  # for a batch; the daemon waits


class PostProcessorFailed(Exception):
    pass


class Delivery:
    """How one instance changes an input on its way: by its post-processors, and then by -G."""

    def __init__(self, folder: Path, known: Target | None) -> None:
        instance = Instance.read(folder)
        command, self._variables = instance.command(), instance.variables(known)
        variables = self._variables
        self.max_length = command.max_length(variables) if command else None
        listed = re.findall("[^;:,]+", variables.get("AFL_CUSTOM_MUTATOR_LIBRARY", ""))
        self._libraries = [each for each in listed if os.path.basename(each) != TAP]
        self._modules = [name] if (name := variables.get("AFL_PYTHON_MODULE")) else []
        self._keeps_original = variables.get("AFL_POST_PROCESS_KEEP_ORIGINAL", "0") not in "0"
        self._directory = None
        if command and (self._libraries or self._modules):
            self._directory = instance.directory(command, known)
            self._libraries = [each for each in self._libraries if self._may_post_process(each)]

    def _may_post_process(self, library: str) -> bool:
        try:
            return b"afl_custom_post_process" in Path(self._directory or "", library).read_bytes()
        except OSError:
            return True

    def delivered(self, files: Sequence[tuple[str, bytes, bool]]) -> list[list[bytes]]:
        """Takes each file's name, its content and whether it is a crash.

        afl-fuzz saves a find as it was delivered, unless it keeps the original, and a seed as it
        was given. It passes every queue entry through the chain again, also after trimming it.
        Raises PostProcessorFailed.
        """
        if not self._libraries and not self._modules:
            return [[data[: self.max_length]] for _, data, _ in files]
        results = []
        for (name, data, is_crash), (text, is_stable) in zip(files, self._run(files), strict=True):
            processed = bytes.fromhex(text) or data  # a calibration runs what the chain skips
            if self._keeps_original or "orig:" in name:
                forms = [processed]
            elif is_crash:
                forms = [data]
            else:  # a chain that only mends an input would have left a delivered one alone
                forms = [processed] if is_stable else [data, processed]
            results.append([form[: self.max_length] for form in forms])
        return results

    def _run(self, files: Sequence[tuple[str, bytes, bool]]) -> list[tuple[str, bool]]:
        inputs = [data.hex() for _, data, _ in files]
        orders = {"libraries": self._libraries, "modules": self._modules, "inputs": inputs}
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-B", _SCRIPT],
                input=json.dumps(orders).encode(),
                capture_output=True,
                cwd=self._directory,
                env={**os.environ, **self._variables},
                timeout=_SECONDS,
                process_group=0,
            )
            if not done.returncode:
                return list(json.loads(done.stdout))
            why = os.fsdecode(done.stderr).strip().rpartition("\n")[2] or "it crashed"
        except subprocess.TimeoutExpired:
            why = "it took too long"
        except (OSError, ValueError) as error:
            why = str(error)
        raise PostProcessorFailed(printable(why[:200]))

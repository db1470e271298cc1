"""MemorySanitizer."""

import re

from sidecar.oracles.base import Oracle


class Msan(Oracle):
    name, title, tool, rank = "msan", "MSan", "MemorySanitizer", 40
    flags = ("-fsanitize=memory", "-fsanitize-memory-track-origins=1")
    is_usual, oss_fuzz_name = True, "memory"
    needs_instrumented_libraries = reports_late = True
    check_calls = r"__msan_(maybe_)?warning"

    def read(self, headline: re.Match[str], text: str, kind: str | None) -> list[dict[str, object]]:
        return [{}]  # it calls its reports warnings


ORACLE = Msan()

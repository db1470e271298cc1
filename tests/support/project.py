"""A user's project: one source file that a test edits and builds again."""

import shutil

from support.programs import TARGETS

LONG_NAME = b"N\x14" + b"abcdefghij" * 2
ZERO = b"D\x01\x00"
MEND_NAME = ("size : 8", "size : 7")


class Project:
    def __init__(self, shell, source="ledger.c"):
        self._shell = shell
        self.source = shell.folder / source
        for name in (source, "drive.h"):
            shutil.copy(TARGETS / name, shell.folder)

    def edit(self, old, new):
        text = self.source.read_text()
        assert old in text
        self.source.write_text(text.replace(old, new))

    def build(self, name="t.asan", sanitizers="address"):
        flags = ("-g", "-O1", "-fno-omit-frame-pointer", f"-fsanitize={sanitizers}")
        self._shell.run("clang-19", *flags, self.source, "-o", name)
        return name


def by_function(bugs):
    return {bug["function"]: bug for bug in bugs}

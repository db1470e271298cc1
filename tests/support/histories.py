"""A small git repository, in whose history a bug comes and goes."""

from support.commands import Shell

INPUT = b"R."
HARNESS = """#include <stddef.h>
int parse(const unsigned char *data, size_t size);
int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) { return parse(data, size); }
"""
MAKEFILE = "whole: *.c\n\t$(CC) -g $(LIB_FUZZING_ENGINE) *.c -o $@\n"
_PARSER = """#include <stdlib.h>
#include <string.h>
{above}
static int {function}(const unsigned char *data, size_t size) {{
  volatile char *copy = malloc(size);
  memcpy((char *)copy, data, size);
  {before}
  int last = copy[{index}];
  free((char *)copy);
  return last & 0;
}}

int parse(const unsigned char *data, size_t size) {{
  return size > 1 && data[0] == 'R' ? {function}(data, size) : 0;
}}
"""


def parser(*, bug, function="last_byte", above="", before=""):
    index = "size" if bug else "size - 1"
    return _PARSER.format(function=function, above=above, before=before, index=index)


class History(Shell):
    """A shell in a new repository. `out` and `input` lie beside that."""

    def __init__(self, parent, name="my project"):
        super().__init__(parent.resolve() / name)
        self.folder.mkdir()
        self.out, self.input = self.folder.parent / "out", self.folder.parent / "input"
        self.input.write_bytes(INPUT)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *words):
        who = ("-c", "user.name=Ada", "-c", "user.email=ada@example.org")
        return self.run("git", *who, *words).stdout.strip()

    def commit(self, subject, files=None):
        """Writes files, or removes those whose text is None. Returns the commit's hash."""
        for name, text in (files or {}).items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
            self.git("add", "--", name)
        self.git("commit", "--quiet", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def find_bug(self, build, *args):
        """Returns the id of the one bug that the input shows."""
        (bug,) = self.json("check", "-o", self.out, "-w", build, self.input, *args, status=1)
        return bug["id"]

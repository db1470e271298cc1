"""Makes programs that change the state of their process and then read it, from targets/state.h.

An input is letters, and each letter stands for some steps. The program leaves what it has seen in
the folder that its argument names, in a file of the input's name.
"""

import re
import string

from support.programs import TARGETS

# Each change, with the reason for which it goes to a fork.
CHANGES = dict(re.findall(r"(?m)^CHANGE\((\w+), (\w+)\)", (TARGETS / "state.h").read_text()))
FATAL = ("use_after_unmap", "use_early_after_unmap", "write_after_protect", "give_up")
LETTERS = string.ascii_letters + "+-=@"
AT_START_UP = (
    *("write_data", "write_heap", "protect", "open_reserve", "map", "grow_break", "open_file"),
    *("read_table", "set_handler", "ignore", "set_stack", "round_up", "change_umask"),
)


def _calls(steps):
    return " ".join(f"{step}();" for step in steps)


def program(folder, steps_by_letter, start_up=()):
    cases = (
        f"case '{letter}': {_calls(steps)} break;"
        for letter, steps in zip(LETTERS, steps_by_letter, strict=False)
    )
    source = folder / "stateful.c"
    source.write_text(
        f"""#include "{TARGETS / "state.h"}"
        __attribute__((constructor)) static void start_up(void) {{
          prepare("/bin/sh"); {_calls(start_up)}
        }}
        int main(int argc, char **argv) {{
          char input[16] = "";
          if (read(0, input, sizeof input - 1) < 0) return 1;
          look();
          for (char *letter = input; *letter; letter++) switch (*letter) {{ {" ".join(cases)} }}
          look();
          report(argv[1], input);
        }}"""
    )
    return source


def random_program(folder, random):
    weights = [1 if name in FATAL or why != "none" else 6 for name, why in CHANGES.items()]
    steps = [
        random.choices([*CHANGES, "look"], [*weights, 30], k=random.randint(1, 3)) for _ in LETTERS
    ]
    return program(folder, steps, random.sample(AT_START_UP, 4))

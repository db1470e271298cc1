"""Builds tests/targets/layers.c as an MSan program over two shared libraries."""

import shutil


def layered_msan_build(programs, folder, *, inner):
    """libouter.so is instrumented. libinner.so, which only it needs, is of the kind `inner`."""
    shared = ("-shared", "-fPIC")
    lower = programs.build("layers.c", inner, "-DINNER", *shared, "-Wl,-soname,libinner.so")
    origin = "-Wl,-rpath,$ORIGIN"
    upper = programs.build(
        "layers.c", "msan", "-DOUTER", *shared, "-Wl,-soname,libouter.so", lower, origin
    )
    program = programs.build("layers.c", "msan", upper, origin, "-Wl,--allow-shlib-undefined")
    for built, name in ((lower, "libinner.so"), (upper, "libouter.so"), (program, "layers.msan")):
        shutil.copy(built, folder / name)
    return folder / "layers.msan"

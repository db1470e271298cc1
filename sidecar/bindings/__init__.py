"""Python's view of the native libraries, ELF files and the machine."""

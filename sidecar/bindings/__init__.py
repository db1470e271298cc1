"""The native parts and ELF files, as Python sees them."""

"""The plain data that all parts share. Nothing here starts a process."""

"""Turns what a sanitizer printed into a crash and its signature, with no process or file."""

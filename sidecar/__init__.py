"""Sanitizer checks beside a fuzzer that runs at full speed.

Every module here is internal and may change in any release. The stable interface is the command
line, its JSON and the output tree.
"""

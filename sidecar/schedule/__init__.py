"""Decides what is owed, what goes next and how much CPU it gets, with no clock, thread or file."""

"""The files that people and their tools read."""

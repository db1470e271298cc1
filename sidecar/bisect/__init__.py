"""Finds the commit that brought a bug in, or that fixed it."""

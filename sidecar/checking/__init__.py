"""Execution and triage together: what checks inputs, in a daemon or in a fleet's worker."""

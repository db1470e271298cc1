"""The one loop that runs, confirms and files inputs: for the daemon, `check` and workers."""

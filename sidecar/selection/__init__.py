"""Which executions are worth a check, and in what order."""

"""Several boxes that share patterns, checks and bugs through Valkey or Redis."""

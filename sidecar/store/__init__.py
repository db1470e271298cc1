"""What a campaign keeps in its SQLite database."""

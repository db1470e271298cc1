"""Where inputs come from: rings, folders and recordings."""

"""Examines the host and the builds before a campaign. It changes nothing."""

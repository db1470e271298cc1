"""The process that joins the parts, and the ways to reach it."""

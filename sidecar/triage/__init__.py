"""From what a sanitizer printed to a confirmed, identified fault."""

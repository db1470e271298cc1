"""The words of the product as plain data. Nothing here starts a process."""

"""`check`: what the records can and cannot support."""

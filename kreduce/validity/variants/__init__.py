"""Runs rewritten copies of a case, to see what its output depends on."""

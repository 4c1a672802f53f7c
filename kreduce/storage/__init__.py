"""Keeps what outlives a command: the output folder, the journal and the stored formats."""

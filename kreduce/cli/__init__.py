"""Defines the commands, and shows their progress and results."""

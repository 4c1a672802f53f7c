"""Turns the user's flags and files into a case."""

"""Writes what a command found, for people and for programs."""

"""Compares the whole output of a launch that is too large for Oclgrind's checks."""

"""Decides whether a case is valid OpenCL, and what its output should be."""

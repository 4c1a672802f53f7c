"""Validation on Oclgrind, the OpenCL simulator."""

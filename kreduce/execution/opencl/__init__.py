"""Holds the worker process, which is the only code that calls OpenCL."""

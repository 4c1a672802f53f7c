"""Runs kernels: the executor, its workers, their transport, recovery and pacing."""

"""Turns what a run did into a verdict on its case."""

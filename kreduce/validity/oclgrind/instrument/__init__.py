"""Rewrites of the reference's copy of the source, which make hidden faults visible."""

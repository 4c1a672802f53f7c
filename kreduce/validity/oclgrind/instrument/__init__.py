"""This package rewrites the reference's copy of the source to make hidden faults visible."""

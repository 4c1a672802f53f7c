"""Checks many cases, reduces them and groups them into bugs, here or on a cluster."""

"""Finds out what the user's own case does, before it is reduced."""

"""The search for a smaller case that fails in the same way."""

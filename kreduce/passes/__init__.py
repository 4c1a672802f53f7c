"""Pure functions from a case to edits that might shrink it."""

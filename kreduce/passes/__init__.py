"""A pass is a pure function from a case to edits that might shrink it."""

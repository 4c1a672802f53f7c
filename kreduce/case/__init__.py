"""This package holds the immutable case (source, launch, options), its edits and its files."""

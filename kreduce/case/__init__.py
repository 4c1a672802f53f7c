"""The immutable case (source, launch, options), edits to it, and the launch file."""

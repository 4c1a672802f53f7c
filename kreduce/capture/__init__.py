"""Makes cases from a running program or from another tool's files."""

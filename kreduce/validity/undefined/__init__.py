"""This package finds the operations whose result is undefined for some operands."""

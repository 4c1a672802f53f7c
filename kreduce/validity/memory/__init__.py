"""This package works out from the source which objects a kernel's accesses may reach."""

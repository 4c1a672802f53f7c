"""This package handles OpenCL C as text, tokens and trees. It knows nothing of devices."""

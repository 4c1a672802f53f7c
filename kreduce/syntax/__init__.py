"""OpenCL C as text, tokens and trees. Knows nothing of devices."""

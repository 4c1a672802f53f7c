"""Worker processes that run driver code, and their supervision."""

"""The only way to run a case: guard, cache, budget, confirmation, the best case on disk."""

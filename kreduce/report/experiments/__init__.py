"""Makes controlled changes to a case, to learn what its failure needs and what avoids it."""

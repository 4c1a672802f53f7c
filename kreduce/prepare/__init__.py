"""From the user's files to a case that is known to fail."""

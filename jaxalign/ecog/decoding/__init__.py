"""From the signal around a word to that word."""

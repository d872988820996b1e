"""Training text to tokens."""

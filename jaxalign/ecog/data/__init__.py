"""A recording, the words that were heard, and their vectors."""

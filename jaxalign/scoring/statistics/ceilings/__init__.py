"""The best score that the noise in the responses allows."""

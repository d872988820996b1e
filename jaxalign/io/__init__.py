"""Every reader and writer of users' files."""

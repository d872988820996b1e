"""Banded ridge and encoders, on the folds and features that scoring uses."""

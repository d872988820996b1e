"""Which rows are held out together, for which targets."""

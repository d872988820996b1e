"""The routes from features, responses and folds to predictions."""

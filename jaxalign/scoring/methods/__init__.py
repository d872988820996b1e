"""The three ways to score features: regression, similarity, and the correlation with surprisal."""

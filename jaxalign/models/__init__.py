"""Language models: one Flax transformer, Hugging Face weights in and out, and other models through PyTorch."""

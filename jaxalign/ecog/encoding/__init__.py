"""From word vectors to the signal at each lag, and which electrodes that works for."""

"""The stored format: write, open, verify, folds, card."""

"""Training methods side by side, from a runs table."""

"""The response model for any groups: each learns from more data, and competes with its rival classes."""

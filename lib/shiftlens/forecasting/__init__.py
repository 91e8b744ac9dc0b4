"""Models of how accuracy responds to counts and weights, their fit to a runs table, and the back-test."""

"""Which unlabelled rows to label, and reading the labels back."""

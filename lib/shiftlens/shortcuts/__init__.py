"""A shortcut that nobody has named: seeing it, and tagging a few rows."""

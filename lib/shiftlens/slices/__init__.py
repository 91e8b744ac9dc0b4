"""Where a model fails, when nobody has named the groups."""

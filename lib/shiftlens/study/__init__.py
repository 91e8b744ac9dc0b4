"""What only the study's notebooks use: published tables, scores, their figures and the report."""

"""From a few tags to an attribute for every row, with its doubt."""

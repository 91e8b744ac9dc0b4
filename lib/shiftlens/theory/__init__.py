"""The equations. Arrays in, arrays out; no files and no plots."""

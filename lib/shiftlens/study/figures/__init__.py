"""Figures of the study's notebooks. Those that the app shares are in `views`."""

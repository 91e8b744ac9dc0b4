"""Figures, shared by the notebooks and the app. Each function returns a HoloViews object."""

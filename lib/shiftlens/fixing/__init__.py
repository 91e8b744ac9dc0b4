"""What can be fixed for nothing. `classifier.py` goes from data to model, by way of `assessment.py`."""

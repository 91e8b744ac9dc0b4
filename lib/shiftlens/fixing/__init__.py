"""What can be fixed without new data. `classifier.py` goes from data to model, by way of `assessment.py`."""

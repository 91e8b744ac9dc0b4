"""From a user's data or predictions to a runs table."""

"""The response model for two classes and two attribute values: the finite-sample theory."""

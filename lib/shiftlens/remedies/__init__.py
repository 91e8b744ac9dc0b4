"""What can be done for the weak groups. The mathematics takes arrays and returns arrays."""

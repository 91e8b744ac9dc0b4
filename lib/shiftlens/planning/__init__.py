"""What is on offer, the search among it, the rules of thumb, and the plan."""

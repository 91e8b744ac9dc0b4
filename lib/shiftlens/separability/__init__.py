"""The paper's estimates of m₁ and m₂, from a runs table."""

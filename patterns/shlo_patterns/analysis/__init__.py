"""What the pattern families know about indexing and loops. Reads IR and never changes it."""

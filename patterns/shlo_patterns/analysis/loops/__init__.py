"""What a counted loop computes: its steps, its states and the arrays that it fills."""

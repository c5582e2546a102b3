"""Steps that are affine in the state, over a semiring."""

"""Computes the values of a loop's body for all steps at once."""

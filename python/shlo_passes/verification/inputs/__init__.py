"""Chooses the inputs on which two programs are compared."""

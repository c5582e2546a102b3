"""Runs JAX functions through the passes."""

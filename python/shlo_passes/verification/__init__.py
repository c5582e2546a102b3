"""Tests that two pieces of IR compute the same, by running both on inputs chosen to tell them apart."""

"""Runs both programs of a pair and judges their results."""

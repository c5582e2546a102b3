"""Raises loops to parallel scans: the algebra of a step, the forms of a scan, and their costs."""

"""Runs small modules on a real back end, to find where its profile is out of date."""

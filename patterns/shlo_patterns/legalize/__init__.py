"""Makes a module legal for a `Target`: chooses among plans, judges what they build, and checks the result."""

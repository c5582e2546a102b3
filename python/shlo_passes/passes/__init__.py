"""Named passes with their options, and the registry that finds them."""

"""The normal form of gathers and scatters, its views, and what their lowerings share."""

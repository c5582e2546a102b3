"""Array code that several families of patterns share."""

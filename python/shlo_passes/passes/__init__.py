"""The built-in passes, one to a file. Only here do the families of patterns meet."""

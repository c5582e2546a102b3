"""Takes a framework's own programs through the passes."""

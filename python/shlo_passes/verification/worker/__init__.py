"""The child process that runs programs, which can crash or hang, and its client."""

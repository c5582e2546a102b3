"""What can be learned about a program by reading it. Nothing here builds or changes an op."""

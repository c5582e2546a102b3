"""What runs in a child process: all that can crash, hang or fill the memory."""

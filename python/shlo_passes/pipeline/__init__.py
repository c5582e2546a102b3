"""What a pass is, and how passes are found, configured and run."""

"""What each back end takes, as data in the format of a user's own profile."""

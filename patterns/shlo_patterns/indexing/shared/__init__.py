"""What the gather and the scatter lowerings have in common."""

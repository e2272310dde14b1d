"""What the platform team asked for."""

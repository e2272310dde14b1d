"""Generated claims, classes and devices, put to willrun and to the real scheduler and volume controller."""

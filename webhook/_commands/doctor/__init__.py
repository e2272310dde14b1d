"""Whether an install really works. A webhook that fails open fails silently."""

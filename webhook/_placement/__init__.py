"""Where a Pod can run."""

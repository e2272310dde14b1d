"""What willrun changes, and what it keeps as it is."""

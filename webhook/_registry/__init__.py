"""Facts from container registries."""

"""Facts from an API server or from a snapshot of one."""

"""The vocabulary that every layer shares. Nothing here knows a cluster or a policy."""

"""Whom to sign in as, and how."""

"""Streaming online learning on Redis."""

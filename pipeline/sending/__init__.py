"""Sending a run's requests: where to, how fast, how often, and when to give up."""

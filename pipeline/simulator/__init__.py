"""A loopback server that speaks the providers' protocols and answers from fictional news. It never calls out."""

from pipeline.simulator.server import Say, Scenario, Seen, Simulator

__all__ = ["Say", "Scenario", "Seen", "Simulator"]

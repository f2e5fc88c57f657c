"""Troupe as a Harbor agent: `harbor run --agent troupe_harbor:Troupe`."""

from troupe_harbor.agent import Troupe

__all__ = ["Troupe"]

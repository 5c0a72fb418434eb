"""The simulated world inside a virtual iPhone. It has no sockets, and knows the truth of what it plays."""

from perfowl.chaos.phone.phone import Phone

__all__ = ["Phone"]

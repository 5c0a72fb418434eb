"""`perfowl demo`: a short recording that needs nothing but the install."""

from perfowl.commands import options
from perfowl.commands.record import record


def demo(out: options.Out = None) -> None:
    """Record ten eventful seconds of a virtual iPhone, and show the report."""
    record(virtual="demo", duration="10s", out=out)

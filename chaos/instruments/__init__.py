"""The virtual iPhone's Instruments server. It shares no codec with the recorder or with pymobiledevice3."""

from perfowl.chaos.instruments.server import serve_instruments

__all__ = ["serve_instruments"]

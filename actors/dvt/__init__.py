"""The Instruments channels that share one connection. Each module is one channel."""

"""The state machines, and the spawning, watching and draining of actors."""

"""Measures Perfowl beside its peers and against its targets. `make bench` runs every part."""

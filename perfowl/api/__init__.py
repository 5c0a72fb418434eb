"""The Python API. `perfowl/__init__.py` lists its names."""

"""Exact streaming statistics, with no process, socket or clock.

Everything is summed in integers or fractions and rounded once, when a result is read. A result therefore
depends on neither the batching of the values, the machine nor the numpy version.
"""

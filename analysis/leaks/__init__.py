"""Whether footprint, threads or Mach ports keep growing, judged in bounded memory as the run goes.

A saved report is compared byte for byte with its replay, so this package uses only operations that IEEE 754
rounds the same everywhere: + - * /, `sqrt` and `fsum`. The built-in `sum` of floats changed in Python 3.12.
"""

from perfowl.analysis.leaks.lifetimes import Lifetimes
from perfowl.analysis.leaks.quantity import Quantity
from perfowl.analysis.leaks.trend import RepeatTrend, Trend

__all__ = ["Lifetimes", "Quantity", "RepeatTrend", "Trend"]

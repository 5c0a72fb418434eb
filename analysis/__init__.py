"""Records to metrics to statistics to report. Reads no clock and no socket."""

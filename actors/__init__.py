"""One module or subpackage for each process that the supervisor starts."""

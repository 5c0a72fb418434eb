"""How events and reports look in a terminal or a pipe."""

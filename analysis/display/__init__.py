"""Frame signposts to the display metrics: the chain, its windows, their seconds, and the live view."""

"""`python -m perfowl` is the `perfowl` command."""

from perfowl.cli import main

main()

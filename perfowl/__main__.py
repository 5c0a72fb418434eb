"""`python -m perfowl` is the `perfowl` command."""

from perfowl.cli import main

# The workbench's reading processes run this file again, under another name.
if __name__ == "__main__":
    main()

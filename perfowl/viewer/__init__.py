"""The one viewer, shown by the workbench and by the one-file report: its page, and the data that it reads."""

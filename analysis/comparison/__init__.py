"""Build against build. Only the commands import this package, since it needs scipy."""

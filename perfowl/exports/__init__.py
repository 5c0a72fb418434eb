"""A saved session in other formats. Each has a module with `write(session, out, progress)`."""

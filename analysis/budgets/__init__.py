"""A report against limits on its statistics. Nothing passes on missing data."""

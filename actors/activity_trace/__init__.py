"""The source that turns the signpost stream into frames."""

"""What `perfowl qualify` does: records a few sessions on a phone, judges them, and writes the results."""

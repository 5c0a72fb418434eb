"""`perfowl serve`: the HTTP API, and the page that records and shows sessions through it."""

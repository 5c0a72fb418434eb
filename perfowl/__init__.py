"""Perfowl, a headless iOS performance recorder."""

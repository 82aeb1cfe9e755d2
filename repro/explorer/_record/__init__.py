"""One run as data."""

"""One run: real threads, one at a time, and the choice of who goes next."""

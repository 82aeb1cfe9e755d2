"""Make a hang happen every time, and explain it."""

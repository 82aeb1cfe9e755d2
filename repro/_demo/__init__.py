"""The demo, and the recordings of the port that it shares with the lesson."""

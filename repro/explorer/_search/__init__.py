"""Which schedules to run, and the verdict that they give."""

"""Search strategies. Each is a generator of runs, which sees each run's end when it resumes."""

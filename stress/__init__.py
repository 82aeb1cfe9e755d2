"""Campaigns on real threads, hang diagnosis and benchmarks: the `taskgroup-stress` command."""

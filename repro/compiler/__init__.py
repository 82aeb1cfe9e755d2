"""The workload that first hit the hang: a parallel IR verifier under a pass manager.

It is reached through `taskgroup-repro verify` and `compile`, and has no Python interface.
"""

"""Parallel loops on threads that nest without hanging."""

"""Numerical tools that know nothing of missions."""

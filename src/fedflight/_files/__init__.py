"""Scenario, site and plan files, to objects and back."""

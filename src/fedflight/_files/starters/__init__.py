"""Commented scenarios that plan as they stand: a template for each kind, and the figures that fit it to a site."""

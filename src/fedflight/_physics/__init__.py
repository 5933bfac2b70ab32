"""Channels, links, propulsion, wind and airspace: the questions that both kinds ask of the world."""

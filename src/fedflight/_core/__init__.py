"""Vocabulary that every layer shares: errors, units, schema, geography, verdicts and the timeline."""

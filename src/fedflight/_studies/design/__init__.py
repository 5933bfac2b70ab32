"""The search for the cheapest mission that reaches a measured accuracy. docs/design.md tells how it works."""

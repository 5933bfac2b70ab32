"""A module for each learning rule, whose `RULE` is a subclass of `_rule.Rule`."""

"""`check` for tests that drive a solver by hand."""

from fedflight._missions.kinds import kind_of


def check(problem, decisions):
    return kind_of(problem.scenario).evaluate(decisions).verdict

import repro


def outcomes(program, **options):
    """What `program` can return."""
    found = []
    result = repro.explore(lambda: found.append(program()), prune=False, **options)
    assert result.verdict == "exhausted", result.explain()
    return set(found)

"""What a strategy gives, for tests of its whole distribution."""

from hypothesis import given, settings


def examples(strategy, count=100):
    """Always the same ones, since such a test would fail now and then by chance."""
    found = []

    @settings(max_examples=count, derandomize=True)
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found

"""`dimfuse fuzz`: random cases against oracles, in worker processes. See docs/fuzzing.md."""

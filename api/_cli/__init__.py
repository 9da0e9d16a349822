"""The `dimfuse` command."""

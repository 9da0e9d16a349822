"""Pictures of a model: the page of `dimfuse view`, and reports in notebooks."""

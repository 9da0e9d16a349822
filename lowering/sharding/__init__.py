"""From a graph on whole tensors to the graph of one rank, with collectives between its local ops.

`propagation` decides at the sizes of a call how each tensor lies, by `rules` and `reshapes`, and `routes`
finds the collectives from one placement to another. `emission` writes the local graph of such a plan, which
serves all ranks and all sizes that have the plan. `transfers` says what a rank sends and receives.
"""

"""Runs any graph on a plug-in's device, one kernel for each op, with the CPU for the ops that it lacks."""

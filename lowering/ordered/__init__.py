"""Ops whose order matters."""

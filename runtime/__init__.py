"""Devices, arrays and launches."""

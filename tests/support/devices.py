"""Fixtures for the devices that programs are tested on."""

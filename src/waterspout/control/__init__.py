"""Finds and steers running topologies."""

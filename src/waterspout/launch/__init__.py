"""Starts and stops workers: in this process, as local processes, or on Ray."""

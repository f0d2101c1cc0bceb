"""Benchmarks: Waterspout beside its peers, with every answer checked. `python -m bench --help` lists the jobs."""

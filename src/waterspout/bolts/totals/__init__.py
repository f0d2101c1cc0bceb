"""The columnar work of `Aggregate` and `WindowAggregate`, which import it only once they run: it loads Polars.

A batch becomes `partials`, whose keys are `fingerprints`. These are merged into totals `by_key`, or `by_window`.
"""

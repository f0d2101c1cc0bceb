"""From hits to changes of the figures, in three steps. Each is the work of one bolt.

- `classifier` applies the rules to hits, and replaces their text by 64-bit ids (`names`, `agents`).
- `counter` gets all views of a visitor and day. It merges them into `visits` and distinct sets, kept in `day_files`.
- `summer` adds up what both sent between two checkpoints, bounds the `long_tail`, and gives the ids their names.

`streams` describes what passes between them, and `rows` how it is keyed and summed.
"""

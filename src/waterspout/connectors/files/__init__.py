"""Files as a source and as a sink.

Each layer of the source uses those below it:

    spout, block                   what users subclass, and what they are handed
    reader                         one task's turn: which file is next, and what to do about trouble
    watch, alarms                  which files have changed
    inputs, history, listing       which files there are
    order, rewrites                which come first, and which can't be read without repeating lines
    tracking, claims, fingerprint  where an earlier reading of the same content stopped
    reading, pipe, lines           one pass through one file, cut into lines and dealt out to tasks
    content, text                  its bytes, unpacked and decoded

The sink is `sink`, `parts` and `parquet_types`.
"""

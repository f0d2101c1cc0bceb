"""The open windows of a `WindowBolt`: a buffer of tuples for each key and window number.

A new tuple costs one append, however many windows it is in. It waits with its like until a window closes or a
checkpoint is taken, and only then do they go to their buffers, together. The end of input emits windows but keeps
them, so that a rerun with more input emits those that grew again, whole.
"""

"""Pure logic, with no I/O, clock or threads: placement, routing, tuple trees, barriers, lifecycle."""

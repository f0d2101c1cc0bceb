"""What users write against: components, tuples, groupings, state, the topology and its checks."""

"""What runs a topology: executors, workers, their channels, the coordinator and the checkpoint store."""

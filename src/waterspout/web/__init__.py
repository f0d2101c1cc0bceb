"""The web UI, the traffic dashboard and `/metrics`."""

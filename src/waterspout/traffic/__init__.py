"""The web-traffic counter."""

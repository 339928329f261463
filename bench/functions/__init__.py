"""Functions: a compartment for each call, against a container for each call."""

"""Servers in a compartment, against the same in a runc container with a veth and a bridge."""

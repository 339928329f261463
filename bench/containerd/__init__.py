"""Bulkhead's shim beside runc's, under one containerd on the host. Only the node is emulated."""

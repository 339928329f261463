"""A sampling profiler for the kernel, the system tasks and the personality."""

"""Runs groups on the two sides, and judges what came of it. It knows no suite."""

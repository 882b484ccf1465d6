"""The host's answer for a program, and its comparison with the answer of a run."""

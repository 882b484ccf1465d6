"""Finds the settings under which an existing PE computes a kernel.

`mapper` first looks the kernel up among those that the PE was made for. Otherwise each result is a
goal: "this port must carry these bits". `ways` lists the settings that could meet a goal and the
goals that each leaves further back, and `backtrack` picks ways that do not contradict each other.
"""

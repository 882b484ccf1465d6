"""
The NPU's back end: it turns linalg generics into the jobs and transfers of a described NPU.

`Dispatch` gives each generic an `Assignment`: a unit, and the `Settings` with which a PE computes
its body. pieces.py cuts up a body that is too large for that. After bufferization, plan/ chooses
tiles and scratchpad addresses, and writes jobs that each have a `Spread` over the array.
execution.py lists these as `Site`s in the order of the run, from which `PlaceFlags` finds what each
must wait for. Last, `StreamToRuntime` writes the calls of the C runtime.
"""

"""The fixed delays that the planner's estimates assume, in cycles."""

ENGINE_LATENCY = 8  # from a job's release to its flag, beyond its beats and its PE's stages
TRANSFER_LATENCY = 4  # the same for a transfer, beyond its beats and main memory's latency
CALL = 5  # to enter the function, and again to leave it

# The core's cycles to queue work whose shape is already set, and to set one level of a stream.
CORE_PER_TRANSFER = 16
CORE_PER_STREAM = 7
CORE_PER_LEVEL = 3

"""Turns generics on whole buffers into tile loops, DMA transfers and jobs on the engines.

An engine reaches only the scratchpad, so large operands pass through it a tile at a time.
plan_tiles.py has the pass. planner.py takes the steps in order, and each step has a type:

1. A `Task` (tasks.py) is one generic, or a contraction with its epilogue. Each of its operands in
   memory is a `Use` of a `Buffer`. combine.py and rewrites.py improve the list of tasks.
2. An `Array` (jobs.py) says which of a task's loops the engine unrolls.
3. A `Stage` (stages.py) is one nest of tile loops. They are the loops of its last task, the root.
   Its other tasks are producers, which compute only what the current tile needs.
4. `Residents` (memory.py) are the intermediate results that stay in the scratchpad whole.
5. A `Tiling` (tiling.py) gives a stage's tile sizes, loop order and buffering. The `Layout`
   (layout.py) follows from it: each operand that is not resident gets a `TileRing` (rings.py),
   whose slots its tiles take in turn. A slot holds a `TileBox` (tile_box.py), the block of the
   operand that one tile touches. In a line buffer (lines.py), neighbouring boxes overlap.
6. A `Job` (jobs.py) is one tile on an engine. job_cost.py and stage_cost.py estimate the cycles.
7. `TileSearch` (tile_search.py) tries the tilings that a schedule's `Pins` (pins.py) leave open,
   and returns the best as a `StagePlan`. rough_cost.py spares it those that cannot win.
8. memory.py gives residents and rings their `Addresses`, and emit.py builds the IR.
   prefetch.py may move loads to earlier stages, and emit_limited.py stops at a run-time size.

Take `z = x + y` on 100 elements of i32, with a schedule that pins tiles of 32 and two buffers for
each operand. That is one task with three uses, and one stage. Arguments are never resident, so
there are three rings, each with two slots of 32 elements. test/lit/npu/plan.mlir has the result:

    for i in 0, 1, 2:
        copy x[32 i : 32 i + 32] to slot i mod 2 of its ring, and y likewise
        add those two slots into slot i mod 2 of z's ring
        copy that slot to z[32 i : 32 i + 32]
    the same for the last four elements, in slot 1

Each line only queues work, so one tile loads while the one before it is added. `npu/flags.py` later
adds the waits that make this safe.
"""

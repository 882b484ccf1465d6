"""The back end for one Snitch core, whose FPU reads and writes memory through three streams.

A *job* is one loop nest that streams. A *mover* is the hardware of one stream, behind ft0, ft1 or
ft2. A *cursor* is an address that the integer core follows, where the movers do not suffice. The
instruction frep.o repeats FPU instructions without the integer core.

The passes, in order:

1. `fuse` and `dispatch` decide what streams, and `first_values` folds fills into reductions.
2. `select` rewrites each body in the FPU's instructions, which `instructions` and `fpu` choose.
3. `split` cuts bodies that are too large for one job, and `scratchpad` places the buffers.
4. `to_runtime` configures the movers. `choose_plan` picks a `plan`, which interleaves copies of a
   `step`, and `emit` builds its loops.
5. `allocate_registers`, `inline_runtime` and `assembly` turn all that into inline assembly.
6. `division` replaces the instructions that the FPU lacks, `build` writes the files, and `stack`
   bounds the stack that they need.
"""

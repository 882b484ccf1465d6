"""The back end that makes an NPU for a program's bodies, as SystemVerilog through CIRCT.

1. supported.py has the pass that picks the bodies. On the way, splitting.py, tables.py and moves.py
   decide what is worth its area, by the rough figures of worth.py.
2. `npu_compile.pe` merges those bodies into a `Datapath` for each engine.
3. generate.py takes it from there: pe/ builds the gates, arrays/ the arrays, sizing.py the `Npu`
   that describes them, and top.py the top level. export/ writes them beside a copy of lib/rtl,
   which parameters.py sizes.
4. prove/ checks the PEs, and area/ and silicon/ measure a finished `hw` folder.
"""

"""Merges kernels into one PE, sharing a unit wherever that is smaller than having two.

The types, in the order in which a kernel meets them:

- `UnitGraph` (../lower.py): the kernel as units and wiring.
- `Demand` (draft.py): one input, unit or result of that graph. Its `Form`s are the ways to meet it,
  such as `a + b` and `b + a`, and each form puts a `Load` on each port of the unit.
- `Draft`: the PE so far. It is made of `Slot`s, each a stream, a register, a unit or a result. A
  slot has a `Tenant` from each kernel that uses it, and a `Mux` for the loads on each port.
- `Agenda` (placement.py): the order of one kernel's demands. Along it, a `Placer` searches for the
  cheapest `Binding`, which gives every demand a slot and a form.
- `Merger` (merger.py): binds all kernels, then keeps taking a few out and binding them better.
- `Datapath` (assemble.py): the finished PE, with the switch settings of each kernel.

For example, `a * b + c` and `(a + b) * c` on i32 have six demands each: three streams, two units
and a result. The first kernel opens six slots. The second shares the streams, the result and the
multiplier, since a multiplexer is far smaller than those. It cannot share the adder as well, which
would then both feed the multiplier and be fed by it. So the PE is adder, multiplier, adder, with
one switch for an operand of the multiplier and one for the result.
"""

"""The processing element (PE): one lane's arithmetic, which firmware sets for each job.

`lower` turns a `Kernel` into a `UnitGraph`. `merge` joins several graphs into a `Datapath`, for new
hardware. `mapping` finds the settings (a `Mapping`) under which an existing datapath computes a
kernel, and `split` cuts a kernel that has none into several jobs. `hardware.pe` builds the gates.
"""

"""Kernels under the buffers.

`storage.pxd` holds rows, `layout` and `ring` give it a Python owner, and `frames` deduplicates observations.
`samplers` and `priorities` choose rows; `transitions` and `rollouts` write steps and know episodes,
with `resets.pxd` for reset steps. `trajectories` writes many transitions at once, and `hindsight` relabels
goals, which it finds through `episodes`. `forks` readies a ring's copy in a child process.

`files` keeps a ring's arrays in a `mapping` of one file, under `locks`. Several processes write a
`shared_ring` by the protocol of `slots.h`; `journal.h` undoes a killed writer's step in linked rows.
"""

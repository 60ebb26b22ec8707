"""`make bench-compare`: whether any row is slower in the checkout than in another commit.

A virtual machine's speed drifts by tens of percent within seconds, so each row is measured on both sides at
once (`pairs`, with `lockstep` inside each side). What is left is the luck of a process, such as where its
arrays lie, so a row that looks slower is measured again in new processes until its `verdict` is clear.
"""

"""The benchmark harness, and the cases that `fastrl bench` runs from an installed wheel.

`make bench-compare` lays this folder over older builds, so outside the cases it imports little of fastrl.
"""

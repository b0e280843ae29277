"""The hybrid network as one call each way, since its layers are too small to be worth a call apiece.

Each thread keeps one run of patches through all blocks, a tile at a time, and waits for the others only where it
reads its neighbours. `call` is the arguments, `rows` and `filters` the parts of a block, `passes` the two loops,
and `operation` their place in autograd. `stacks` lends the matrix product to the optimiser.
"""

"""Turns a PyTorch memory snapshot into a trace for `strata replay` and `strata report`.

`pickles` loads the file, `records` checks its fields, `history` finds each block's life, and
`trace` writes the rows. `handover` runs those, and gives the result to the native command.
"""

"""Exact searches for neighbours over all ranks.

`index` has the interface. `tree` answers it for few columns and `wide` for many, and `choice` picks
between them. `graph` lists every point's nearest, and `probes` asks for a sample of them.
"""

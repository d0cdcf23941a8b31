"""DBSCAN's parameters from the data, the same for any number of ranks and threads.

`zoom` takes a `view` (a sample) at each scale. `outline` draws its clusters, `match` finds the
parameters that come closest to them, and `choice` carries those over to the whole cloud.
`inflection` is AF-DBSCAN's rule instead.
"""

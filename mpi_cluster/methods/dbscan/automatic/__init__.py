"""DBSCAN's parameters from the data, the same for any number of ranks and threads.

`scales` takes a `sample` at each scale. `sample_clusters` draws its clusters, `match` finds the
parameters that come closest to them, and `choice` carries those over to the whole cloud.
"""

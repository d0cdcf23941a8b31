"""Parameters for dbscan and hdbscan: those whose labels come closest to the tested peaks.

`target` has the peaks' labels on a sample, and compares others with them. `sizes` and DBSCAN's
`automatic` try the values of `trials` on the exact trees of all the points.
"""

"""Exact HDBSCAN: `spanning` finds the edges, `condensed` the clusters, `selection` the labels."""

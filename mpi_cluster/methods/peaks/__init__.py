"""Each peak that chance does not explain is a cluster, and takes the points that climb to it.

`density` or `heights` gives a `Terrain`, which is a condensed tree with whole levels. `summits`
tests its branches, `background` looks for a plateau under the peaks that stand, `climbing` takes
the other points to them, and `limits` finds where each ends. `outputs` makes a clustering of that.
"""

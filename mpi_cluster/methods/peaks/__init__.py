"""Each peak that chance does not explain is a cluster, and takes the points that climb to it.

`density` or `heights` gives a `Terrain`, which is a condensed tree with whole levels. `summits`
tests its branches, `climbing` takes the other points to the peaks that stand, and `limits` finds
where the background or the strays begin. `outputs` makes a clustering of those three.
"""

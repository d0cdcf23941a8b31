"""Each peak that chance does not explain is a cluster, and takes the points that climb to it.

`survey` or `heights` gives a `Terrain`, which is a condensed tree with whole levels. `summits`
tests its branches, and `tuning` finds the number of neighbours at which they show most.
`background` looks for a plateau under the peaks that stand, `climbing` takes the other points to
them, and `limits` finds where each ends. `outputs` makes a clustering of that.
"""

"""Parameters from the exact trees of all the points, whatever their order, ranks or threads.

`peaks` says which branches of a tree are beyond chance, `levels` how well each eps holds them, and
`choice` takes the best of a few trees. `sizes` and DBSCAN's `automatic` turn that into parameters,
and `verdict` judges the labels that came of them. `duplicates` keeps copies from passing for peaks.
"""

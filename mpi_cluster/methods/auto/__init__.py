"""The default method, which chooses another and says how far to trust its answer.

`units` picks the scale and the metric, by a `trial` on a `sample` where the columns leave a doubt.
`method` picks `peaks` or `snn`. `columns` checks that no one column of a few values has made the
clusters.
"""

# The demo job: ten clusters in the bundled points. docs/configuration.md describes every key.
# Paths are relative to this file.

input:
  path: data/points.h5
  dataset: points

output:
  path: out/result.h5
  report: out/report.html
  overwrite: true   # so that the demo can run twice; the default refuses to replace a file

method:
  name: dbscan
  eps: 4.0          # or auto
  min_samples: 7    # or auto

"""Exact searches among points of many columns, where boxes part nothing.

`cells` parts space round some `centres`, and puts points in `tiles`. Tiles go round a `ring` to the
ranks that they may have pairs with. `index` holds a rank's tiles, and answers queries.
"""

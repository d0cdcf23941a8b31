"""Shared nearest neighbours: `graph` weighs edges, `merging` joins clusters, `levels` chooses."""

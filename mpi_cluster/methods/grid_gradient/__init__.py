"""Grid-gradient: from a grid of counts to clusters of cells, by edge detection."""

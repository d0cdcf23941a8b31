"""Space dealt among the ranks: breakpoints, blocks, halos, queries and the boundary merge."""

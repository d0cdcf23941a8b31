"""Work across ranks: the communicator, routes, breakpoints, halos and the boundary merge."""

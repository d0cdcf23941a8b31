"""The communicator, routes and launchers. Nothing here knows of points."""

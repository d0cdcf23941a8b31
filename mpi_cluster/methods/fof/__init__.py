"""Friends-of-friends halos, and the particles that are attached to them."""

"""Tables of astronomy, read through astropy."""

"""Grid-density: dense cells that share a face."""

"""What a method returns, and sums over clusters across ranks."""

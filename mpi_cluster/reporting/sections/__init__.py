"""The parts of the page. Each returns nothing where the result has nothing for it."""

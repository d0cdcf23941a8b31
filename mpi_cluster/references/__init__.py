"""The candidates and references of CURD, and the choice of their radius."""

"""CURD: candidates, references and the choice of their radius."""

"""FCHO: a family tree that groups clusters of like shape, however far apart they are.

Yan, Li and Dang, "Finding natural cluster hierarchies based on multifractal", 2008.
"""

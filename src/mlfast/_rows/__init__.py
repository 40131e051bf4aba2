"""The rows engine: passes whose results merge, and the solvers built on them."""

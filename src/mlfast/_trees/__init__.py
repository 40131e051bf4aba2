"""The tree engine's drivers: growing trees, and the arrays that hold them."""

"""CPU detection, the thread pool and vector primitives: compiled once."""

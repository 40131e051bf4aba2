"""Compiled loops over rows. Kernels run without the GIL and import no estimator."""

"""The drivers of gradient boosting: losses, binning, and the fitted model."""

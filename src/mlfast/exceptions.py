"""Warnings that mlfast adds to scikit-learn's."""

__all__ = ["FallbackWarning"]


class FallbackWarning(UserWarning):
    """A fit was handed over to scikit-learn, and runs at its speed.

    The message names the cause. To forbid hand-overs, make the warning an error::

        warnings.simplefilter("error", mlfast.FallbackWarning)
    """

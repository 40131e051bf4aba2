"""The job that a neighbours workload sets its entrants."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Search:
    """Its data holds `X`, `queries` unless it is a self-query, and `y` to classify."""

    rows: int
    columns: int
    queries: int | None
    """None asks for the neighbours of every row of X, itself left out."""
    k: int = 0
    radius: float | None = None
    metric: str = "euclidean"
    classify: bool = False
    is_sparse: bool = False
    trees_can_prune: bool = True
    """False where a tree is known to visit nearly every row."""

    @property
    def query_count(self) -> int:
        return self.queries or self.rows

    @property
    def is_one_row(self) -> bool:
        """Whether this measures latency, so that the fit is not timed."""
        return self.queries == 1

    @property
    def is_mostly_fit(self) -> bool:
        """Whether the queries are so few that building a tree is much of the time."""
        return not self.is_one_row and 10 * self.query_count <= self.rows

"""The neighbours workloads.

The generated rows are a covering design: each width meets both dtypes, k of 1, 10 and
100, few and many queries, and isotropic and clustered data. 5,000 rows at k=1 and k=100
are the hard corners, where set-up and selection weigh most. Sizes keep the fastest peer
within a few seconds on two cores.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.datasets import real
from bench.datasets.generated import generate
from bench.definitions import Bar, Data, Workload
from bench.families.neighbors.search import Search

USUAL = Bar(avx512=3, avx2=2)
AWKWARD = Bar(avx512=1.5, avx2=1.5)
ONE_ROW = Bar(avx512=5, avx2=5, other=5, over_sklearn=True)

F32, F64 = "float32", "float64"
SELF = None

# Beyond this width a tree prunes only if the data has structure.
WIDEST_UNSTRUCTURED_TREE = 20
UNSTRUCTURED_SHAPES = {"isotropic", "uniform", "outliers", "lattice"}

REAL_DATA: dict[str, tuple[str, Callable[[Path, str], Data]]] = {
    "letter": ("letter.parquet", real.labelled_table),
    "covertype": ("covertype_50k.parquet", real.labelled_table),
    "fashion_mnist": ("fashion_mnist.parquet", real.labelled_table),
    "earthquakes": ("earthquakes.parquet", real.map_points),
    "newsgroups": ("newsgroups_counts.npz", real.word_counts),
}


def row(
    source: str,
    rows: int,
    columns: int,
    dtype: str,
    queries: int | None,
    bar: Bar | None = USUAL,
    **options: Any,
) -> Workload[Search]:
    """Define a search on real data or a generated shape; `options` go to `Search`."""
    can_prune = columns <= WIDEST_UNSTRUCTURED_TREE or source not in UNSTRUCTURED_SHAPES
    job = Search(rows, columns, queries, **{"trees_can_prune": can_prune} | options)
    name = _name(source, dtype, job)
    if source in REAL_DATA:
        file, read = REAL_DATA[source]
        return Workload(
            name, job, lambda path: _split(job, **read(path, dtype)), bar, file
        )
    total = rows + (queries or 0)
    return Workload(
        name, job, lambda: _split(job, generate(source, total, columns, dtype)), bar
    )


def _split(job: Search, X: Any, y: Any = None) -> Data:
    data = {"X": X[: job.rows]}
    if job.queries:
        data["queries"] = X[job.rows : job.rows + job.queries]
    if job.classify:
        data["y"] = y[: job.rows]
    return data


def _name(source: str, dtype: str, job: Search) -> str:
    parts = [
        source,
        f"{_short(job.rows)}x{job.columns}",
        dtype.replace("float", "f"),
        f"q{_short(job.queries)}" if job.queries else "self",
        f"r{job.radius:g}" if job.radius else f"k{job.k}",
        job.metric if job.metric != "euclidean" else "",
        "classify" if job.classify else "",
    ]
    return "-".join(filter(None, parts))


def _short(count: int) -> str:
    for size, suffix in [(1_000_000, "M"), (1_000, "k")]:
        if count % size == 0:
            return f"{count // size}{suffix}"
    return str(count)


WORKLOADS = [
    row("isotropic", 5_000, 3, F32, 1_000, k=1),
    row("isotropic", 5_000, 3, F32, SELF, k=100),
    row("blobs8", 5_000, 3, F64, 1_000, k=100),
    row("overlap20", 5_000, 3, F64, SELF, k=1),
    row("isotropic", 100_000, 3, F64, 100_000, k=10),
    row("blobs100", 50_000, 3, F32, SELF, k=100),
    row("blobs1000", 1_000_000, 3, F32, 1_000, k=1),
    row("isotropic", 1_000_000, 3, F64, 1_000, k=10),
    row("blobs100", 1_000_000, 3, F64, SELF, k=10),
    row("isotropic", 5_000, 12, F32, SELF, k=1),
    row("isotropic", 5_000, 12, F32, 1_000, k=100),
    row("blobs8", 5_000, 12, F64, 1_000, k=1),
    row("overlap20", 5_000, 12, F64, SELF, k=100),
    row("isotropic", 20_000, 12, F64, SELF, k=10),
    row("blobs100", 100_000, 12, F32, SELF, k=10),
    row("overlap20", 200_000, 12, F64, 1_000, k=100),
    row("isotropic", 1_000_000, 12, F32, 1_000, k=10),
    row("blobs1000", 1_000_000, 12, F64, 1_000, k=1),
    row("isotropic", 5_000, 50, F32, 1_000, k=1),
    row("isotropic", 5_000, 50, F32, SELF, k=100),
    row("blobs8", 5_000, 50, F64, 1_000, k=100),
    row("overlap20", 5_000, 50, F64, SELF, k=1),
    row("isotropic", 20_000, 50, F32, 20_000, k=10),
    row("blobs100", 30_000, 50, F64, SELF, k=10),
    row("overlap20", 100_000, 50, F64, 1_000, k=100),
    row("blobs1000", 200_000, 50, F32, 1_000, k=10),
    row("isotropic", 1_000_000, 50, F32, 1_000, k=1),
    row("isotropic", 5_000, 128, F32, SELF, k=1),
    row("isotropic", 5_000, 128, F32, 1_000, k=100),
    row("blobs100", 5_000, 128, F64, 1_000, k=1),
    row("overlap20", 5_000, 128, F64, SELF, k=100),
    row("blobs8", 15_000, 128, F32, SELF, k=10),
    row("isotropic", 100_000, 128, F64, 1_000, k=10),
    row("overlap20", 1_000_000, 128, F32, 1_000, k=10, trees_can_prune=False),
    row("isotropic", 5_000, 784, F32, 1_000, k=1),
    row("isotropic", 5_000, 784, F32, SELF, k=100),
    row("blobs8", 5_000, 784, F64, 1_000, k=100),
    row("overlap20", 5_000, 784, F64, SELF, k=1, trees_can_prune=False),
    row("isotropic", 50_000, 784, F32, 1_000, k=10),
    row("blobs100", 30_000, 784, F64, 1_000, k=10),
    # Widths between and beyond those above.
    row("uniform", 300_000, 2, F64, SELF, k=5),
    row("uniform", 40_000, 6, F32, 15_000, k=30),
    row("overlap20", 60_000, 9, F64, 8_000, k=3),
    row("uniform", 25_000, 24, F32, SELF, k=15),
    row("manifold", 80_000, 37, F32, 6_000, k=20),
    row("blobs1000", 35_000, 96, F32, 3_000, k=50),
    row("manifold", 30_000, 300, F64, 5_000, k=7),
    row("uniform", 12_000, 1_536, F32, 1_500, k=4),
    row("letter", 16_000, 16, F64, 4_000, k=5, classify=True),
    row("letter", 20_000, 16, F32, SELF, k=10),
    row("covertype", 40_000, 54, F64, 10_000, k=5, classify=True),
    row("covertype", 50_000, 54, F32, SELF, k=10),
    row(
        "fashion_mnist",
        60_000,
        784,
        F32,
        10_000,
        k=5,
        classify=True,
        trees_can_prune=False,
    ),
    row("fashion_mnist", 60_000, 784, F64, 1_000, k=10, trees_can_prune=False),
    row("outliers", 100_000, 3, F64, SELF, AWKWARD, k=10),
    row("outliers", 50_000, 50, F32, 2_000, AWKWARD, k=10),
    row("lognormal", 50_000, 8, F32, SELF, AWKWARD, k=10),
    row("lognormal", 50_000, 50, F64, 2_000, AWKWARD, k=10),
    row("lognormal", 25_000, 160, F32, 1_000, AWKWARD, k=10),
    row("lognormal", 15_000, 700, F32, 1_000, AWKWARD, k=10),
    row("lattice", 100_000, 3, F64, SELF, AWKWARD, k=10),
    row("lattice", 50_000, 50, F32, 2_000, AWKWARD, k=10),
    row("far_clusters", 100_000, 3, F64, SELF, AWKWARD, k=10),
    row("far_clusters", 50_000, 50, F64, 2_000, AWKWARD, k=10),
    row("blobs100", 100_000, 3, F64, 1, ONE_ROW, k=10),
    row("overlap20", 20_000, 12, F64, 1, ONE_ROW, k=5),
    row("isotropic", 5_000, 50, F64, 1, ONE_ROW, k=5),
    row("blobs100", 100_000, 128, F32, 1, ONE_ROW, k=10),
    row("blobs100", 100_000, 3, F64, SELF, None, k=10, metric="manhattan"),
    row("isotropic", 20_000, 50, F32, 1_000, None, k=10, metric="manhattan"),
    row(
        "overlap20",
        50_000,
        128,
        F32,
        1_000,
        None,
        k=10,
        metric="cosine",
        trees_can_prune=False,
    ),
    row("earthquakes", 23_000, 2, F64, SELF, None, k=10, metric="haversine"),
    row("isotropic", 100_000, 3, F64, 20_000, None, radius=0.15),
    row("overlap20", 50_000, 50, F32, 1_000, None, radius=8.0),
    row(
        "newsgroups",
        10_000,
        50_684,
        F64,
        1_000,
        None,
        k=10,
        metric="cosine",
        is_sparse=True,
    ),
]

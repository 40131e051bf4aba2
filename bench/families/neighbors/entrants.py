"""Who races on the neighbours workloads, at which settings, and on which rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bench.definitions import OURS, SKLEARN, Data, Entrant
from bench.families.neighbors import adapters
from bench.families.neighbors.search import Search

Rule = Callable[[Search], bool]

NARROW_COLUMNS = 3
QUITEFASTMST_COLUMNS = 20
PYKDTREE_COLUMNS = 127


def brute_force_may_win(job: Search) -> bool:
    # Beyond these a tree is far ahead, or the row would take too long to race.
    most_pairs = 2e8 if job.columns <= NARROW_COLUMNS else 5e9
    return job.rows * job.query_count <= most_pairs


def dense_brute_force_may_win(job: Search) -> bool:
    return brute_force_may_win(job) and not job.is_sparse


def tree_may_win(job: Search) -> bool:
    return job.trees_can_prune and not job.is_sparse


def kd_tree_enters(job: Search) -> bool:
    return tree_may_win(job) and job.metric in ("euclidean", "manhattan")


def ball_tree_enters(job: Search) -> bool:
    return job.metric == "haversine" or (
        kd_tree_enters(job) and job.columns > NARROW_COLUMNS
    )


def euclidean_k_nearest_tree(job: Search) -> bool:
    return tree_may_win(job) and job.metric != "manhattan" and not job.radius


def quitefastmst_enters(job: Search) -> bool:
    # It keeps no index, so it has no query to time alone.
    fits = job.columns <= QUITEFASTMST_COLUMNS and not job.is_one_row
    return fits and euclidean_k_nearest_tree(job)


def pykdtree_enters(job: Search) -> bool:
    return job.columns <= PYKDTREE_COLUMNS and euclidean_k_nearest_tree(job)


def onedal_supports(job: Search) -> bool:
    """Elsewhere scikit-learn-intelex hands over to scikit-learn, which races anyway."""
    return not (job.is_sparse or job.radius or job.metric == "haversine")


def entrant(
    library: str,
    module: str,
    build: adapters.Builder,
    setting: str,
    *rules: Rule,
    **options: Any,
) -> Entrant[Search]:
    """Time the fit and the query on the rows that pass all `rules`."""

    def prepare(imported: Any, job: Search, data: Data) -> adapters.Query:
        if job.is_one_row:
            return build(imported, job, data)
        return lambda: build(imported, job, data)()

    def enters(job: Search) -> bool:
        return all(rule(job) for rule in rules)

    return Entrant(library, module, setting, prepare, enters, **options)


def leaf_sizes(
    library: str, module: str, build: Callable[..., Any], default: int, rule: Rule
) -> list[Entrant[Search]]:
    """Enter a tree with its default leaves, and with large ones that build faster."""
    return [
        entrant(
            library, module, partial(build, leaf_size=size), f"leaves of {size}", *rules
        )
        for size, rules in [
            (default, [rule]),
            (128, [rule, lambda job: job.is_mostly_fit]),
        ]
    ]


def scipy(*rules: Rule, tight_boxes: bool) -> Entrant[Search]:
    build = partial(adapters.scipy_tree, tight_boxes=tight_boxes)
    setting = "KDTree" + ", tight boxes" * tight_boxes
    return entrant("scipy", "scipy.spatial", build, setting, *rules)


def sklearn(
    algorithm: str, *rules: Rule, n_jobs: int = -1, blas_threads: int | None = None
) -> Entrant[Search]:
    build = partial(adapters.estimator, algorithm=algorithm, n_jobs=n_jobs)
    setting = (
        algorithm
        + ", one job" * (n_jobs == 1)
        + ", one BLAS thread" * (blas_threads == 1)
    )
    return entrant(
        SKLEARN, "sklearn.neighbors", build, setting, *rules, blas_threads=blas_threads
    )


def intelex(algorithm: str, *rules: Rule) -> Entrant[Search]:
    build = partial(adapters.estimator, algorithm=algorithm, n_jobs=-1)
    return entrant(
        "scikit-learn-intelex",
        "sklearnex.neighbors",
        build,
        algorithm,
        onedal_supports,
        *rules,
        needs_second_python=True,
    )


def is_one_row(job: Search) -> bool:
    return job.is_one_row


ENTRANTS = [
    entrant(OURS, "mlfast.neighbors", adapters.estimator, ""),
    *leaf_sizes(
        "quitefastmst",
        "quitefastmst",
        adapters.quitefastmst_tree,
        32,
        quitefastmst_enters,
    ),
    entrant(
        "faiss-cpu", "faiss", adapters.faiss_flat, "flat", dense_brute_force_may_win
    ),
    intelex("brute", brute_force_may_win),
    *leaf_sizes(
        "pykdtree", "pykdtree.kdtree", adapters.pykdtree_tree, 16, pykdtree_enters
    ),
    scipy(tree_may_win, tight_boxes=False),
    scipy(tree_may_win, lambda job: not job.is_mostly_fit, tight_boxes=True),
    intelex("kd_tree", tree_may_win, lambda job: job.metric == "euclidean"),
    # Starting joblib's threads costs far more than one query.
    sklearn("kd_tree", kd_tree_enters, is_one_row, n_jobs=1),
    sklearn("ball_tree", ball_tree_enters, is_one_row, n_jobs=1),
    sklearn("brute", brute_force_may_win),
    sklearn("brute", brute_force_may_win, blas_threads=1),
    sklearn("kd_tree", kd_tree_enters),
    sklearn("ball_tree", ball_tree_enters),
]

"""`python -m bench.families.trees.sizes`: a forest's bytes, beside scikit-learn's."""

import pickle
from importlib import import_module

import numpy as np

from bench.families.trees.entrants import build
from bench.families.trees.workloads import row

WORKLOADS = [
    row("fit", "forest", 4, (10_000, 20, 2)),
    row("fit", "forest", 4, (10_000, 20, 10)),
    row("fit", "forest", 4, (10_000, 10, 0)),
    row("fit", "extra", 4, (10_000, 10, 0)),
    row("fit", "forest", 4, (10_000, 10, 0), min_samples_leaf=5),
    row("fit", "forest", 4, (10_000, 20, 10), max_depth=8),
]


def main() -> None:
    print("| Forest | scikit-learn | mlfast | Share in memory | Share pickled |")
    print("|---|--:|--:|--:|--:|")
    for workload in WORKLOADS:
        data = workload.load()
        ours, theirs = (
            build(import_module(f"{package}.ensemble"), workload.job).fit(
                data["X"], data["y"]
            )
            for package in ("mlfast", "sklearn")
        )
        our_bytes = array_bytes(ours._forest.to_state())
        their_bytes = sum(array_bytes(tree.tree_.__getstate__()) for tree in theirs)
        print(
            f"| {workload.name.removeprefix('fit ')} | {their_bytes / 1e3:,.0f} kB "
            f"| {our_bytes / 1e3:,.0f} kB | {our_bytes / their_bytes:.2f} "
            f"| {len(pickle.dumps(ours)) / len(pickle.dumps(theirs)):.2f} |"
        )


def array_bytes(state: dict[str, object]) -> int:
    return sum(part.nbytes for part in state.values() if isinstance(part, np.ndarray))


if __name__ == "__main__":
    main()

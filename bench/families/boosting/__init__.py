"""Gradient boosting."""

from bench.definitions import Family
from bench.families.boosting.entrants import ENTRANTS
from bench.families.boosting.workloads import WORKLOADS, assess

LEGEND = """\
A name gives the call, the rounds, the data, its training rows x columns, and any other
setting. `hist` has 31 leaves, 255 bins and no early stop in every library, and `exact`
has depth 3. A round has a tree for each of three or more classes. `predict` times the
held-out rows (a quarter as many), and `one row` a single one; a peer that cannot train
runs LightGBM's model. Quality is the held-out loss: log loss, or the share of variance
left. Every peer counts as equal, whatever its loss."""

FAMILY = Family("boosting", LEGEND, WORKLOADS, ENTRANTS, lambda job, data: {}, assess)

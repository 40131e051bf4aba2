"""Decision trees and forests."""

from bench.definitions import Family
from bench.families.trees.entrants import ENTRANTS
from bench.families.trees.workloads import WORKLOADS, assess

LEGEND = """\
A name gives the call, the model, the data, its training rows x columns, and any setting
that is not the default. `tree` is one full-depth tree; `forest20` and `extra20` are a
random forest and extra trees of 20 full-depth trees, for every library. `predict` times
the held-out fifth of the rows, and `one row` a single one. Quality is held-out accuracy
or R². Every peer counts as equal, those that bin their features included."""

FAMILY = Family("trees", LEGEND, WORKLOADS, ENTRANTS, lambda job, data: {}, assess)

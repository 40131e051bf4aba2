"""Exact nearest neighbours."""

from bench.definitions import Family
from bench.families.neighbors.entrants import ENTRANTS
from bench.families.neighbors.quality import EQUAL_SHARE, NEAR_TIE, assess, reference
from bench.families.neighbors.workloads import WORKLOADS

LEGEND = f"""\
A name gives the data, its rows x columns, the dtype, the queries, and k or the radius.
`q1k` is 1,000 new rows; `self` is every row's neighbours, itself left out. Times are
for fit plus query, or fit plus predict on `classify` rows; `q1` times one query on a
fitted model. `blobs8` has 8 clusters, and `overlap20` has 20 that overlap. Quality is
the share of sampled answers that a float64 brute-force search confirms, taking
distances within {NEAR_TIE:.1%} as tied. An equal result needs {EQUAL_SHARE}."""

FAMILY = Family("neighbors", LEGEND, WORKLOADS, ENTRANTS, reference, assess)

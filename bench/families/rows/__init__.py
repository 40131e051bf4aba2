"""Linear models, PCA and naive Bayes."""

from bench.definitions import Family
from bench.families.rows.entrants import ENTRANTS
from bench.families.rows.quality import assess, reference
from bench.families.rows.workloads import WORKLOADS

LEGEND = """\
A name gives the model, the data, its rows x columns, and any setting that is not the
default. The time is that of `fit`; for naive Bayes, of `fit` plus `predict` on the same
rows; and with `one row`, of one prediction. Quality is an error, so less is better:

| Model | Quality | Equal up to |
|---|---|--:|
| logistic | the objective's relative excess over its minimum | 1e-4 |
| least squares, ridge | the same | 1e-6, or 1e-4 on sparse data |
| PCA | the greatest relative error of a variance | 1e-3 |
| naive Bayes | the share of predictions unlike scikit-learn's | 1e-3 |

mlfast runs at its defaults. Peers also run with each suitable solver and at tighter
tolerances, and their fastest equal result counts."""

FAMILY = Family("rows", LEGEND, WORKLOADS, ENTRANTS, reference, assess)

from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.panels import Panels
from mlfast._kernels.distance.screen import Screen
from mlfast._kernels.distance.table import Table

HAS_BYTES: bool
VECTOR_LANES: int

class Filter(Screen):
    def __init__(self, table: Table, geometry: Geometry, panels: Panels) -> None: ...

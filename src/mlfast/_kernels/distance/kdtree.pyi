from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.partition import Partition
from mlfast._kernels.distance.screen import Screen
from mlfast._kernels.distance.table import Table

class KdTree(Screen):
    partition: Partition
    def __init__(
        self, table: Table, geometry: Geometry, precise: bool, threads: int
    ) -> None: ...

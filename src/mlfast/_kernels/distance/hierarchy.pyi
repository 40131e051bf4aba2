from mlfast._kernels.distance.partition import Partition

class Hierarchy:
    def __init__(self, partition: Partition, threads: int) -> None: ...

from mpi_cluster.base.arrays import Ints

class Arena:
    error: int
    size: int
    most_dirty: int
    def __init__(
        self,
        file: int,
        meter: int,
        base: int,
        span: int,
        ceiling: int,
        slack: int,
        confined: bool,
        last_words: bytes,
    ) -> None: ...
    def close(self) -> None: ...
    def admit(self, tenant: int) -> None: ...
    def watch(self) -> None: ...

class Tenant:
    def __init__(self, arena: Arena, number: int, least: int, heap_ceiling: int = 0) -> None: ...
    def install(self) -> None: ...

def tidy() -> None: ...
def copy_runs(sources: Ints, targets: Ints, lengths: Ints) -> None: ...

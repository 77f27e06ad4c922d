from typing import Any

from typing_extensions import Self

version: str

def export(block: object, is_versioned: bool, /) -> object: ...
def open_device(kind: str, ordinal: int, threads: int, /) -> object: ...

class Function:
    def __new__(
        cls,
        name: bytes,
        data: bytes | None,
        entry: str | None,
        types: tuple[tuple[str, str], ...],
        strict: bool,
        exact: bool,
        batch_invariant: bool,
        tf32: bool,
        max_plans: int,
        tuning: bytes | None,
        /,
    ) -> Self: ...
    def __call__(self, /, *arguments: Any, out: Any = None, like: Any = None, **named: Any) -> Any: ...
    def _explain(self, /, *arguments: Any, **named: Any) -> str: ...
    def _reports(self) -> list[str]: ...
    def _poll_error(self) -> None: ...
    def _name(self) -> str: ...

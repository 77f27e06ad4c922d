"""All that is needed to load a function again, as one string, which a PyTorch graph can hold and save."""

from __future__ import annotations

import json
import weakref
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ._errors import InputError

if TYPE_CHECKING:
    from ._function import Function

# The users' own, which have their plans already.
loaded: weakref.WeakValueDictionary[str, Function] = weakref.WeakValueDictionary()


class Description(NamedTuple):
    text: str | None  # of a function in the text form
    path: str | None  # of any other that came from a file
    token: str | None  # tells those others apart, since a file may change
    options: dict[str, Any]  # of `cinn.compile`, where they are not the defaults

    def __str__(self) -> str:
        return json.dumps(self)

    @staticmethod
    def read(description: str) -> Description:
        return Description(*json.loads(description))


def function_of(description: str) -> Function:
    return loaded.get(description) or _load(description)


@lru_cache(maxsize=256)
def _load(description: str) -> Function:
    from . import compile

    text, path, _, options = Description.read(description)
    if text is None and (path is None or path.endswith(".so")):
        kind = "bytes" if path is None else "a built library, whose code a saved program may not load"
        raise InputError(f"the cinn.Function that this graph calls is gone, and it came from {kind}")
    return compile(text.encode() if text is not None else str(path), **options)

"""Functions in the text form that call a user's: to learn its results' sizes, for its gradient, and within a region."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache

from ._description import Description, function_of

STRING_OR_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|#[^\n]*""")
HEAD = re.compile(r"\bfn\s+(\w+)\s*(?:<([^>]*)>)?")
CALL = re.compile(r"""("[^"\n]*"|'[^'\n]*')|(?<![.\w])(\w+)(?=\s*\()""")


class Callee:
    """A function's text, with names that no other text has."""

    def __init__(self, description: str) -> None:
        text, _, _, self.options = Description.read(description)
        assert text is not None
        self.function = function_of(description)
        text = STRING_OR_COMMENT.sub(lambda found: found[1] or "", text)
        suffix = "_" + hashlib.sha256(text.encode()).hexdigest()[:12]
        heads = list(HEAD.finditer(text))
        generics = {head[1]: re.findall(r"\w+", head[2] or "") for head in heads}
        self.text = re.sub(r"\A\s*version\s+1\b", "", text[: heads[0].start()])
        for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=True):
            others = generics.keys() - {head[1]}  # within itself, its name is a builtin's

            def renamed(call: re.Match[str], others: set[str] = others) -> str:
                return call[0] + suffix * (call[2] in others)

            self.text += text[head.start() : head.end(1)] + suffix + CALL.sub(renamed, text[head.end(1) : end])
        self.text += "\n"
        entry, types = self.function._name(), self.options.get("types", {})
        self._name = entry + suffix
        self._types = [f"{name}={chosen}" for name, chosen in types.items() if name in generics[entry]]
        self.written = [k for k, (_, _, is_written) in enumerate(self.function._parameters) if is_written]
        # Whether it means the same in a region, which has the default options.
        self.is_plain = self.options.keys() <= {"entry", "types"} and len(types) == len(self._types)
        self.is_plain &= not self.function._draws

    def call(self, arguments: Sequence[str]) -> str:
        """Its `inout` arguments must be the names of locals, which it changes."""
        return f"{self._name}({', '.join([*arguments, *self._types])})"

    def typed(self, index: int, text: str, types: Sequence[str | None]) -> str:
        """A scalar argument as its parameter's type. `types` are those of the tensors among the arguments."""
        ports, kinds = self.function.inputs, [kind for _, kind, _ in self.function._parameters]
        if kinds[index] != "scalar":
            return text
        same = [
            own
            for port, kind, own in zip(ports, kinds, types, strict=True)
            if (port.type, kind) == (ports[index].type, "tensor")
        ]
        return f"cast({text}, {same[0] if same else ports[index].type})"

    def wrapped(self, parameters: Sequence[str], arguments: Sequence[str], returned: str) -> str:
        """The description of a function that makes a call. That leaves its results in `y`, and argument K in `wK`."""
        body = "".join(f"  w{k} = {arguments[k]}\n" for k in self.written)
        call = self.call([f"w{k}" if k in self.written else text for k, text in enumerate(arguments)])
        text = f"{self.text}fn main({', '.join(parameters)}) {{\n{body}  y = {call}\n  return {returned}\n}}\n"
        return str(Description(text, None, None, {k: value for k, value in self.options.items() if k != "entry"}))


callee_of = lru_cache(maxsize=256)(Callee)

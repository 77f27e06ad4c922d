"""A case: one function, how to compile it, and the calls to make. Its whole description is a .cinn file.

    # with: device=cpu exact=1
    # call: a=3 b=17 data=5 views=any
    fn main(
      p0: f32[a, b],
      p1: i32[4],  # below a
    ) {
      v2 = take(p0, p1, axis=0)  # f32[4, b]
      return v2
    }

`data` seeds the contents and layouts of the arguments. Each statement takes one line, and is also a Python expression.
"""

import random
import re
from dataclasses import dataclass, field

import numpy as np
from bounds import FORMATS, STORAGE, Unfit, rounded

SYMBOL = r"\b[a-e]\b"
NAME = r"\b[pv]\d+\b"


@dataclass
class Value:
    """`dims` has a tuple of factors for each axis."""

    name: str
    dtype: str
    dims: list

    def __str__(self):
        return self.name

    def having(self, axis, dim):
        return [dim if k == axis else each for k, each in enumerate(self.dims)]


def spell(dim):
    return " * ".join(dim) or "1"


def listed(dims):
    return "[" + ", ".join(map(spell, dims)) + "]"


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # as declared: "f32[a, b]", "f32" or "dim"
    inout: bool = False
    below: str = ""  # the size of the axis that it indexes

    @property
    def dtype(self):
        return "i64" if self.type == "dim" else self.type.split("[")[0]

    def shape(self, sizes):
        return eval("[" + self.type.partition("[")[2] if "[" in self.type else "[]", {}, dict(sizes))

    def __str__(self):
        return f"  {'inout ' * self.inout}{self.name}: {self.type}," + f"  # below {self.below}" * bool(self.below)


@dataclass(frozen=True)
class Statement:
    target: str  # a name, or the place of a store
    text: str
    type: str = ""

    def __str__(self):
        return f"  {self.target} = {self.text}" + f"  # {self.type}" * bool(self.type)


@dataclass
class Case:
    parameters: list
    statements: list
    outputs: list
    facts: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    calls: list = field(default_factory=list)

    def function(self):
        lines = ["fn main(", *self.parameters, ")" + f" where {', '.join(self.facts)}" * bool(self.facts) + " {"]
        return "\n".join(map(str, [*lines, *self.statements, f"  return {', '.join(self.outputs)}".rstrip(), "}\n"]))

    def source(self):
        """The function, perhaps in a `block` that only the call can decide, and that changes nothing."""
        head, body = self.function().split(" {\n", 1)
        body, outputs, block = body[: body.rindex("  return")], ", ".join(self.outputs), self.options.get("block")
        rows = [f"r{k}" for k in range(len(self.outputs))]
        if block == "loop":
            start = f"  {', '.join(rows)} = for trip in range(cast(call_seed() & 1, i64) + 1)"
            return f"{head} {{\n{start} {{\n{body}  yield {outputs}\n  }}\n  return {'[-1], '.join(rows)}[-1]\n}}\n"
        if block == "branch":
            return f"{head} {{\n  if call_seed() & 1 == 0 {{\n{body}  }} else {{\n{body}  }}\n  return {outputs}\n}}\n"
        return self.function()

    def __str__(self):
        notes = [("with", self.options), *(("call", call) for call in self.calls)]
        lines = [f"# {kind}: {' '.join(f'{key}={value}' for key, value in note.items())}\n" for kind, note in notes]
        return "".join(lines) + self.function()

    @staticmethod
    def parse(text):
        def notes(kind):
            lines = re.findall(rf"^# {kind}: (.*)", text, re.M)
            return [{k: int(v) if v.isdigit() else v for k, v in re.findall(r"(\w+)=(\S+)", line)} for line in lines]

        parameters = re.findall(r"^  (inout )?(\w+): (.*),(?:  # below (.*))?$", text, re.M)
        return Case(
            [Parameter(name, declared, bool(inout), below) for inout, name, declared, below in parameters],
            [Statement(*parts) for parts in re.findall(r"^  (.*?) = (.*?)(?:  # (.*))?$", text, re.M)],
            re.findall(NAME, re.search(r"^  return.*", text, re.M)[0]),
            [fact for line in re.findall(r"^\) where (.*) \{", text, re.M) for fact in line.split(", ")],
            notes("with")[0],
            notes("call"),
        )

    def pruned(self):
        """Without what no result needs, and with a `dim` parameter for each symbol that no shape gives."""
        needed, statements = set(self.outputs), []
        for statement in reversed(self.statements):
            if statement.target in needed or "[" in statement.target:
                needed |= set(re.findall(NAME, str(statement)))
                statements.insert(0, statement)
        tensors = [each for each in self.parameters if each.name in needed]
        used = set(re.findall(SYMBOL, " ".join(map(str, tensors + statements))))
        sizes = (re.sub(r"\w+\(.*\)", "?", each.type) for each in tensors)
        given = set(re.findall(r"(?:\[|, )([a-e])(?=[],])", " ".join(sizes)))
        return Case(
            tensors + [Parameter(name, "dim") for name in sorted(used - given)],
            statements,
            self.outputs,
            [fact for fact in self.facts if set(re.findall(SYMBOL, fact)) <= used],
            self.options,
            [{k: v for k, v in call.items() if len(k) > 1 or k in used} for call in self.calls],
        )


def floats(generator, dtype, shape, style):
    # Whole numbers add up exactly in any order, so that one lost element shows in the longest sum.
    values = generator.normal(0, 1.5, shape) if style > 0.65 else generator.integers(-3, 4, shape) * 1.0
    values = np.asarray(values / 4 if 0.5 < style < 0.65 else values)
    if values.size and generator.random() < 0.12:
        odd = [np.nan, np.inf, -np.inf, -np.inf, -0.0, 100.5, -90, 1e-6, 6e4, 3e9, -1e20, 1e-39]
        places = generator.integers(0, values.size, 1 + int(values.size * generator.random() ** 4))
        values.flat[places] = generator.choice(generator.choice(odd, 2), len(places))
    return rounded(values, dtype)


def integers(generator, dtype, shape, style):
    limits = np.iinfo(STORAGE[dtype])
    if style < 0.7:
        return generator.integers(max(limits.min, -4), 6, shape, STORAGE[dtype])
    values = generator.integers(limits.min, limits.max, shape, STORAGE[dtype], endpoint=True)
    ends = np.array([limits.min, limits.max, 0, 1, -1 if limits.min else 2, limits.bits], STORAGE[dtype])
    return np.where(generator.random(shape) < 0.3, generator.choice(ends, shape), values)


def indices(generator, dtype, shape, bound):
    limits, count = np.iinfo(STORAGE[dtype]), int(np.prod(shape))
    reach = max(min(bound, limits.max), 1)
    values = generator.choice(reach, shape, replace=count > reach or generator.random() < 0.3)
    if limits.min and bound == reach:
        values = values - bound * (generator.random(shape) < 0.2)
    return np.asarray(values).astype(STORAGE[dtype])


def contents(parameter, call):
    """Floats come as doubles. They depend on the parameter's name, and not on the others."""
    dtype, shape = parameter.dtype, parameter.shape(call)
    if min(shape, default=0) < 0:  # as after a window that does not fit
        raise Unfit
    if parameter.type == "dim":
        return np.array(call[parameter.name], np.int64)
    generator = np.random.default_rng([call["data"], int(parameter.name[1:])])
    style = random.Random(call["data"]).random()
    if parameter.below:
        return indices(generator, dtype, shape, eval(parameter.below, {}, dict(call)))
    if dtype == "bool":
        return np.asarray(generator.random(shape) < generator.choice([0.5, 0.5, 0.02, 0.98]))
    repeats = "views" in call and not parameter.inout and generator.random() < 0.1  # these get strides of 0
    drawn = [min(size, 1) if repeats and generator.random() < 0.5 else size for size in shape]
    return np.broadcast_to((floats if dtype in FORMATS else integers)(generator, dtype, drawn, style), shape)

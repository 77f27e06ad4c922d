"""Makes a failing case smaller for as long as it fails in the same way."""

import re
from dataclasses import replace

from cases import NAME, Parameter


def renamed(case, old, new):
    def change(text):
        return re.sub(rf"\b{old}\b", new, text)

    statements = [
        replace(each, target=change(each.target), text=change(each.text), type=change(each.type))
        for each in case.statements
        if each.target != old
    ]
    return replace(case, statements=statements, outputs=[change(name) for name in case.outputs])


def simpler(case):
    """Candidates, the most promising first."""
    for call in case.calls * (len(case.calls) > 1):
        yield replace(case, calls=[call])
    values = [each for each in case.statements if "[" not in each.target]
    for index, each in enumerate(case.statements):
        if "[" in each.target:
            yield replace(case, statements=case.statements[:index] + case.statements[index + 1 :])
    for each in values:
        if case.outputs != [each.target]:
            yield replace(case, outputs=[each.target])
    for index in range(len(case.outputs)):
        yield replace(case, outputs=case.outputs[:index] + case.outputs[index + 1 :])
    types = {each.name: each.type for each in case.parameters} | {each.target: each.type for each in values}
    for each in reversed(values):
        name = "p" + each.target[1:]
        if each.type and "shape" not in each.type:
            yield renamed(replace(case, parameters=[*case.parameters, Parameter(name, each.type)]), each.target, name)
        for operand in dict.fromkeys(re.findall(NAME, each.text)):
            if types[operand] == each.type:
                yield renamed(case, each.target, operand)
    if case.facts:
        yield replace(case, facts=[])
    for option in sorted(case.options.keys() - {"device", "gradient"}):
        yield replace(case, options={key: value for key, value in case.options.items() if key != option})
    for call in case.calls * (len(case.calls) == 1):
        if "views" in call:
            yield replace(case, calls=[{key: value for key, value in call.items() if key != "views"}])
        for symbol, size in call.items():
            for smaller in sorted({1, 2, size // 8, size // 2} if len(symbol) == 1 else []):
                if 0 < smaller < size:
                    yield replace(case, calls=[call | {symbol: smaller}])


def shrink(case, finding, judge, attempts=150):
    """Returns the smaller case and its finding."""
    tried = {str(case)}
    while len(tried) < attempts:
        for candidate in (each.pruned() for each in simpler(case)):
            if str(candidate) in tried or not (candidate.outputs or any(each.inout for each in candidate.parameters)):
                continue
            tried.add(str(candidate))
            found = judge(candidate)[1]
            if found and found.split()[0] == finding.split()[0]:
                case, finding = candidate, found
                break
        else:
            break
    return case, finding

"""Runs random graphs against NumPy, and writes each that fails, shrunk, as a .cinn file. Or runs such files again."""

import argparse
import sys
from pathlib import Path

from cases import Case
from judge import Judge
from shrink import shrink


def fuzz(judge, device, seeds, contracts, folder):
    failed = 0
    for done, seed in enumerate(seeds, 1):
        case, finding = judge((seed, device, contracts))
        if finding:
            failed += 1
            if isinstance(case, Case) and not finding.startswith(("twin", "hang")):
                case, finding = shrink(case, finding, Judge())
            folder.mkdir(parents=True, exist_ok=True)
            path = (
                folder
                / f"{device}_{('product_' if contracts is True else f'{contracts}_') * bool(contracts)}{seed}.cinn"
            )
            path.write_text("".join(f"# {line}\n" for line in finding.splitlines()) + str(case))
            print(f"{path}: {finding}", flush=True)
        if done % 100 == 0 or done == len(seeds):
            print(f"{device}: {done} graphs, {failed} failed, {judge.counts['seconds']:.0f} s", flush=True)
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="cases to run, in place of random ones")
    parser.add_argument("--cpu", type=int, default=0, metavar="N", help="the number of graphs for the CPU")
    parser.add_argument("--sim", type=int, default=0, metavar="N", help="for the simulator")
    parser.add_argument("--ref", type=int, default=0, metavar="N", help="for the reference interpreter alone")
    kinds, about = ["product", "blocks", "convolution", "chain"], "give every graph one of these, or else any of them"
    parser.add_argument("--products", nargs="?", choices=kinds, const=True, default=False, help=about)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--out", type=Path, default=Path("build/findings"), help="where failing cases go")
    parser.add_argument("--counts", action="store_true", help="list the rungs and schedules that calls took")
    arguments, failed = parser.parse_args(), 0
    for path in arguments.files:
        finding = Judge()(Case.parse(path.read_text()))[1]
        print(f"{path}: {finding or 'passes'}")
        failed += bool(finding)
    for device in ("ref", "cpu", "sim"):
        judge, seeds = Judge(), range(arguments.first, arguments.first + getattr(arguments, device))
        failed += fuzz(judge, device, seeds, arguments.products, arguments.out)
        for name, count in sorted(judge.counts.items()) * arguments.counts:
            print(f"{count:12.0f}  {name}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())

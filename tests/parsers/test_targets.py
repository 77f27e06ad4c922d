"""The fuzz targets, on their seeds and on a few seeded mutations of each. `./dev fuzz parsers` is the long run."""

import random

import pytest
import seeds
from support import tool

MOST_SEEDS = 300


def mutated(seed, others, generator):
    start, other = generator.randrange(len(seed)), generator.choice(others)
    place = generator.randrange(len(other))
    middle = generator.choice([b"", generator.randbytes(1), other[place : place + generator.randrange(16)]])
    return seed[:start] + middle + seed[start + generator.choice([len(middle), len(middle), 1, len(seed)]) :]


@pytest.mark.parametrize("parser", seeds.PARSERS)
def test_no_finding(parser):
    generator, valid = random.Random(0), seeds.seeds(parser)
    assert len(valid) >= 3
    chosen = generator.sample(valid, min(len(valid), MOST_SEEDS))
    inputs = chosen + [mutated(generator.choice(chosen), valid, generator) for _ in range(1000)]
    files = seeds.write("inputs", inputs)
    assert tool("fuzz_parser", f"--parser={parser}", *files).stderr.split() == list(map(str, files))


def test_a_cache_entry_with_a_right_checksum_is_still_checked():
    """Its kind, its name, and the zero after its first part."""
    entry = seeds.seeds("cache")[0]
    first_size = int.from_bytes(entry[32:40], "little")
    spans = [(48, 49), (52, 128), (128 + first_size, 129 + first_size)]
    files = seeds.write("inputs", [entry[:start] + b"x" * (end - start) + entry[end:] for start, end in spans])
    assert "finding" not in tool("fuzz_parser", "--parser=cache", *files).stderr

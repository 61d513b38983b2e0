"""Seeded damage to every input that sdkpack parses itself. fuzz.py goes deeper."""

import json
import random

import pytest
from support.parsers import TARGETS, feed

ODD_VALUES = [None, True, -1, 2**70, 1.5, "", "../x", "\0", [], [[]], {}, {"a": {}}]


@pytest.mark.parametrize("name", TARGETS)
def test_damage_is_read_or_refused(name, tmp_path):
    parse, make = TARGETS[name]
    sound, chance = make(tmp_path / "made"), random.Random(name)
    parse(sound, tmp_path / "input")
    for _ in range(300):
        content = bytearray(sound)
        for _ in range(chance.randint(1, 3)):
            at, size = chance.randrange(len(content)), chance.randint(1, 4)
            content[at : at + size] = chance.choice([chance.randbytes(size), b"9" * size, b""])
        feed(name, bytes(content), tmp_path / "input")


def with_each_value_odd(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        sound = node[key]
        for node[key] in ODD_VALUES:
            yield
        node[key] = sound
        yield from with_each_value_odd(sound)


@pytest.mark.parametrize("name", ["lock", "manifest"])
def test_any_field_of_the_wrong_kind_is_read_or_refused(name, tmp_path):
    document = json.loads(TARGETS[name][1](None))
    for _ in with_each_value_odd(document):
        feed(name, json.dumps(document).encode(), tmp_path / "input")

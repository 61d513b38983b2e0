"""Inputs for the property tests."""

from hypothesis import strategies as st

PATHS = st.lists(st.sampled_from(["a", "b", "..", ".", ""]), min_size=1, max_size=4).map("/".join)


EDITS = st.lists(st.tuples(st.integers(0, 2500), st.binary(min_size=1, max_size=4)), max_size=4)


def pieces(content, size):
    return [content[at : at + size] for at in range(0, len(content), size)]


def edited(content, edits):
    for at, patch in edits:
        content = content[:at] + patch + content[at + len(patch) :]
    return content

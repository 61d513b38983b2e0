import random

from sdkpack.stages.emit.bundle.seen_chunks import SeenChunks


def test_it_answers_as_a_dict_does_while_it_grows_and_keys_collide():
    draw = random.Random(0)
    digests = [draw.randbytes(16) for _ in range(9000)]
    digests += [b"\xff" * 4 + draw.randbytes(12) for _ in range(50)]
    seen, known = SeenChunks(), {}
    for place, digest in enumerate(draw.choices(digests, k=30_000)):
        assert seen.place_or_add(digest, place) == known.get(digest)
        known.setdefault(digest, place)

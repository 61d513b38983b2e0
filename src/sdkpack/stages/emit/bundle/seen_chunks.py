"""Where each packed chunk first stood. A dict would take five times the memory."""

from array import array

from sdkpack.model.chunk_index import HASH_BYTES

_FIRST_SLOTS = 1 << 12


class SeenChunks:
    """A hash table with open addressing. The keys are hashes already."""

    def __init__(self) -> None:
        self._digests = bytearray()
        self._places = array("Q")
        self._slots = array("I", [0]) * _FIRST_SLOTS  # a chunk's number from 1, or 0

    def place_or_add(self, digest: bytes, place: int) -> int | None:
        """The known place; or None, and then `place` is known from now on."""
        slots = self._slots
        mask = len(slots) - 1
        slot = int.from_bytes(digest[:4]) & mask
        while number := slots[slot]:
            if self._digests.startswith(digest, (number - 1) * HASH_BYTES):
                return self._places[number - 1]
            slot = (slot + 1) & mask
        self._digests += digest
        self._places.append(place)
        slots[slot] = len(self._places)
        if 2 * len(self._places) > mask:
            self._grow()
        return None

    def _grow(self) -> None:
        self._slots = slots = array("I", [0]) * (2 * len(self._slots))
        mask = len(slots) - 1
        for number, start in enumerate(range(0, len(self._digests), HASH_BYTES), 1):
            slot = int.from_bytes(self._digests[start : start + 4]) & mask
            while slots[slot]:
                slot = (slot + 1) & mask
            slots[slot] = number

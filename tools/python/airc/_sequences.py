"""The sequences of a compiled decoder's cache, and the calls that extend them."""

from collections.abc import Sequence
from ctypes import addressof, c_int32, c_void_p, sizeof
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from airc._library import DecoderState, Library, allocate


@dataclass(eq=False)
class Slot:
    """One of the max_batch sequences."""

    number: int
    # What the cache has. It never lists more than that, wherever Ctrl-C strikes.
    tokens: list[int] = field(default_factory=list)
    # The step at which it last ran, or 0.
    used: int = 0
    # Whether its length has been lowered since then.
    is_rewound: bool = False


def integers(values: Sequence[int]) -> Any:
    return (c_int32 * len(values))(*values)


class Sequences:
    def __init__(self, library: Library) -> None:
        info = library.manifest["decoder"]
        self.library = library
        self.slots = [Slot(number) for number in range(info["max_batch"])]
        self.is_recurrent = bool(info.get("recurrent"))
        self.pool: int | None = info.get("kv_pool")
        self.page: int = info.get("page", 1)
        # Whether a decode takes up to max_batch tokens of one sequence, and that is more than one.
        self.decodes_many = "decode_many" in library.functions and not self.is_recurrent and len(self.slots) > 1
        # Such a prompt is rotated for the length that it has after each call.
        self.needs_whole_prompts = bool(info.get("rope_depends_on_length"))
        self.logits = np.empty((2 * len(self.slots), info["vocabulary"]), np.float32)
        self._logits_address = self.logits.ctypes.data
        self._call = library.functions
        self._workspace = allocate(self._call["decoder_workspace_size"](library.threads))
        # Before there was decoder_size, the struct ended with at most two numbers for each sequence.
        has_size = "decoder_size" in self._call
        memory = allocate(self._call["decoder_size"]() if has_size else sizeof(DecoderState) + 8 * len(self.slots))
        memory[:] = 0
        self._state = DecoderState.from_buffer(memory.data)
        self._state.context = library.context(self._workspace)
        self._lengths = (c_int32 * len(self.slots)).from_buffer(memory.data, DecoderState.lengths.offset)

    def free_tokens(self) -> int:
        """The room in the pool that no sequence holds."""
        count: int = self._call["free_tokens"](self._state)
        return count

    def clear(self, slot: Slot) -> None:
        slot.tokens, slot.is_rewound = [], False
        self.library.check(self._call["reset"](self._state, slot.number))

    def reuse(self, slot: Slot, tokens: list[int]) -> None:
        """Gives the slot as long a prefix of the tokens as the pool has."""
        self.clear(slot)
        if len(tokens) >= self.page and not self.is_recurrent:
            slot.tokens = tokens[: max(0, self._call["reuse"](self._state, slot.number, integers(tokens), len(tokens)))]

    def append(self, pieces: list[tuple[Slot, list[int]]], is_decode: bool, wants_logits: bool) -> int:
        """Makes one call, and returns its status. `logits` gets a row for each piece, or in a decode each token."""
        for slot, _ in pieces:
            if self._lengths[slot.number] != len(slot.tokens):
                slot.is_rewound = bool(slot.tokens)
                self._lengths[slot.number] = len(slot.tokens)
        numbers, logits = integers([slot.number for slot, _ in pieces]), self._logits_address
        tokens = integers([token for _, piece in pieces for token in piece])
        if is_decode and len(tokens) == len(pieces):
            status = self._call["decode"](self._state, numbers, tokens, len(pieces), logits)
        elif not is_decode and len(pieces) == 1:
            status = self._call["prefill"](self._state, numbers[0], tokens, len(tokens), logits * wants_logits)
        else:
            counts = [len(piece) for _, piece in pieces]
            starts = [addressof(tokens) + sizeof(c_int32) * sum(counts[:index]) for index in range(len(counts))]
            call, listed = (
                self._call["decode_many" if is_decode else "prefill_batch"],
                (c_void_p * len(starts))(*starts),
            )
            status = call(self._state, numbers, listed, integers(counts), len(counts), logits)
        if status == 0:
            for slot, piece in pieces:
                slot.tokens += piece
                slot.is_rewound = False
        return int(status)

"""What a step does: which requests get a sequence of the cache, which lose theirs, and which tokens run together."""

import itertools
import operator

from airc._command import ContextError, Error
from airc._library import ERROR_POOL, ERROR_REWIND
from airc._request import Request
from airc._sequences import Sequences, Slot

# The tokens of prompts in one step: while others wait to decode, and otherwise.
SHORT_PREFILL, LONG_PREFILL = 128, 512
SMALLEST_PIECE = 32


def common_length(first: list[int], second: list[int]) -> int:
    differences = itertools.compress(itertools.count(), map(operator.ne, first, second))
    return next(differences, min(len(first), len(second)))


class Batcher:
    """A slot is idle when no request holds it. It then keeps its tokens for a request that starts with them."""

    def __init__(self, sequences: Sequences) -> None:
        self.sequences = sequences
        self.held: dict[Request, Slot] = {}
        self.preemptions = 0
        self._steps = 0
        self._has_just_prefilled = False

    def step(self, active: list[Request]) -> None:
        """Makes one call for these requests, which come oldest first. Any other request may lose its sequence."""
        self._steps += 1
        self.release_finished()
        for request in [request for request in active if request not in self.held]:
            if not self._follows_another(request, active) and not self._admit(request, active):
                break
        running = [request for request in active if request in self.held]
        prompts = [request for request in running if self._to_prefill(request)]
        decoding = [request for request in running if not self._to_prefill(request)]
        self._has_just_prefilled = bool(prompts) and not (decoding and self._has_just_prefilled)
        if self._has_just_prefilled:
            self._run(self._pieces(prompts, SHORT_PREFILL if decoding else LONG_PREFILL), active, is_decode=False)
        else:
            self._run(self._decode_counts(decoding), active, is_decode=True)
        self.release_finished()

    def release_finished(self) -> None:
        for request in [request for request in self.held if request.is_over]:
            del self.held[request]

    def _pending(self, request: Request) -> int:
        return len(request.tokens) - len(self.held[request].tokens)

    def _to_prefill(self, request: Request) -> int:
        """A decode may round otherwise than a prefill, so a request that was preempted decodes its reply again."""
        length = len(self.held[request].tokens)
        end = (
            request.prompt_count if self.sequences.decodes_many else max(request.prompt_count, len(request.tokens) - 1)
        )
        return max(0, end - length)

    def _idle(self) -> list[Slot]:
        held = set(self.held.values())
        return [slot for slot in self.sequences.slots if slot not in held]

    def _paused(self, active: list[Request]) -> Request | None:
        """Of the requests whose readers have stopped or lag, the one that ran longest ago."""
        return min(self.held.keys() - active, key=lambda request: self.held[request].used, default=None)

    def _preempt(self, request: Request) -> Slot:
        self.preemptions += 1
        return self.held.pop(request)

    def _follows_another(self, request: Request, active: list[Request]) -> bool:
        """Whether a prefill in progress is about to leave pages in the pool that this request can share."""
        if not self.sequences.pool or self.sequences.is_recurrent or len(self.held) == len(self.sequences.slots):
            return False
        page = self.sequences.page
        for other in active:
            if other in self.held and self._to_prefill(other):
                end = (len(self.held[other].tokens) // page + 1) * page
                if end < len(request.tokens) and request.tokens[:end] == other.tokens[:end]:
                    return True
        return False

    def _admit(self, request: Request, active: list[Request]) -> bool:
        if len(self.held) == len(self.sequences.slots):
            if (paused := self._paused(active)) is None:
                return False
            self._preempt(paused)
        slot = self._prepare_slot(request)
        self.held[request] = slot
        while self._lacks_room(active):
            if not self._free_pages(active):
                if len(self.held) == 1:
                    break  # With a sliding window, it may fit all the same.
                self.sequences.clear(self.held.pop(request))
                return False
        slot.used = self._steps
        if request.cached_count is None:
            request.cached_count = len(slot.tokens)
        return True

    def _prepare_slot(self, request: Request) -> Slot:
        """The idle slot that the request continues, or else the one that was used longest ago."""
        wanted = request.tokens[:-1]  # The last token has to run, for its logits.
        kept = {slot: common_length(slot.tokens, wanted) for slot in self._idle()}
        if self.sequences.is_recurrent:
            kept = {slot: count * (count == len(slot.tokens)) for slot, count in kept.items()}
        continued = [slot for slot, count in kept.items() if count > 0 and 2 * count >= len(slot.tokens)]
        # A new slot takes more memory. That pays in a server, whose users come back to their chats.
        touched = [slot for slot in kept if slot.used or request.listener]
        slot = max(continued, key=kept.__getitem__, default=None) or min(touched or kept, key=lambda slot: slot.used)
        del slot.tokens[kept[slot] :]
        if self.sequences.pool and not (continued and kept[slot] >= self.sequences.page):
            self.sequences.reuse(slot, wanted[: request.prompt_count])
        return slot

    def _lacks_room(self, active: list[Request]) -> bool:
        """Whether the pool is short of the prompts in progress, and of a page for each sequence to grow by."""
        if not self.sequences.pool:
            return False
        needs = (self._pending(request) + self.sequences.page for request in active if request in self.held)
        return sum(needs) > self.sequences.free_tokens()

    def _free_pages(self, active: list[Request]) -> bool:
        """Empties one sequence that no active request holds, if there is one."""
        if idle := [slot for slot in self._idle() if slot.used]:
            slot = min(idle, key=lambda slot: slot.used)
        elif paused := self._paused(active):
            slot = self._preempt(paused)
        else:
            return False
        self.sequences.clear(slot)
        slot.used = 0
        return True

    def _pieces(self, prompts: list[Request], budget: int) -> dict[Request, int]:
        """Prompts share the budget equally, so a short one need not wait for a long one."""
        prompts, counts = prompts[: budget // SMALLEST_PIECE], {}
        # A reader that is alone has nobody to make way for. A server always expects more.
        if self.sequences.needs_whole_prompts or (len(self.held) == 1 and not prompts[0].listener):
            return {request: self._to_prefill(request) for request in prompts}
        for index, request in enumerate(sorted(prompts, key=self._to_prefill)):
            counts[request] = min(self._to_prefill(request), budget // (len(prompts) - index))
            budget -= counts[request]
        return counts

    def _decode_counts(self, requests: list[Request]) -> dict[Request, int]:
        counts, spare = {}, len(self.sequences.slots) - 1
        for request in requests:
            counts[request] = min(self._pending(request), 1 + spare)
            spare -= counts[request] - 1
        return counts

    def _run(self, counts: dict[Request, int], active: list[Request], is_decode: bool) -> None:
        while counts:
            pieces = []
            for request, count in counts.items():
                slot = self.held[request]
                slot.used = self._steps
                pieces.append((slot, request.tokens[len(slot.tokens) : len(slot.tokens) + count]))
            is_last = [count == self._pending(request) for request, count in counts.items()]
            status = self.sequences.append(pieces, is_decode, any(is_last))
            if status == 0:
                ends = itertools.accumulate(counts.values()) if is_decode else itertools.count(1)
                for request, end in itertools.compress(zip(counts, ends, strict=False), is_last):
                    request.advance(self.sequences.logits[end - 1])
                return
            if status == ERROR_POOL:
                counts = self._make_room(counts, active)
            elif status == ERROR_REWIND and any(slot.is_rewound for slot, _ in pieces):
                for request in [request for request in counts if self.held[request].is_rewound]:
                    self.sequences.clear(self.held[request])
                    request.cached_count = 0
                return
            else:
                library = self.sequences.library
                self._fail(list(counts), library.error(library.functions["status_message"](status).decode()))
                return

    def _make_room(self, counts: dict[Request, int], active: list[Request]) -> dict[Request, int]:
        """Returns what to try next."""
        if self._free_pages(active):
            return counts
        youngest = next(request for request in reversed(active) if request in self.held)
        if len(self.held) > 1:
            self.sequences.clear(self._preempt(youngest))
            return {request: count for request, count in counts.items() if request is not youngest}
        if counts[youngest] > self.sequences.page and not self.sequences.needs_whole_prompts:
            return {youngest: self.sequences.page}  # A sliding window gives pages back between calls.
        sizes = f"{len(youngest.tokens)} tokens does not fit in the pool of {self.sequences.pool}"
        self._fail([youngest], ContextError(f"{self.sequences.library.name}: a sequence of {sizes}; see kv_pool"))
        return {}

    def _fail(self, requests: list[Request], error: Error) -> None:
        for request in requests:
            request.ending = error
            self.sequences.clear(self.held.pop(request))

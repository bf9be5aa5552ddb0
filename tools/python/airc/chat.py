"""Chats with a decoder. An empty line is skipped, /clear forgets the chat, and Ctrl-D ends it."""

import argparse
import contextlib
import sys
from collections.abc import Iterator

from airc._command import Error, UsageError
from airc._decoder import Decoder
from airc._load_arguments import add_load_arguments, load_from
from airc._options import Sampling, check

__all__: list[str] = []


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m airc.chat", description=__doc__)
    add_load_arguments(parser)
    parser.add_argument("--system", metavar="TEXT", help="the system message (default: the template's)")
    parser.add_argument("--max-new-tokens", metavar="N", type=int, default=512, help="in a reply (default: 512)")
    parser.add_argument("--temperature", metavar="T", type=float, help="default: greedy, or 1 with --top-k or --top-p")
    parser.add_argument("--top-k", metavar="K", type=int, default=0)
    parser.add_argument("--top-p", metavar="P", type=float, default=1)
    parser.add_argument("--seed", metavar="N", type=int, default=0)
    return parser.parse_args()


def lines() -> Iterator[str]:
    with contextlib.suppress(EOFError):
        while True:
            if line := input("> " if sys.stdin.isatty() else "").strip():
                yield line


def show(pieces: Iterator[str]) -> str:
    """Ctrl-C ends the reply, and not the chat."""
    reply = ""
    with contextlib.suppress(KeyboardInterrupt):
        for piece in pieces:
            print(piece, end="", flush=True)
            reply += piece
    print(flush=True)
    return reply


def converse(decoder: Decoder, system: str | None, sampling: Sampling) -> int:
    opening = [] if system is None else [{"role": "system", "content": system}]
    messages, status = opening, 0
    for line in lines():
        if line == "/clear":
            messages = opening
            continue
        asked = [*messages, {"role": "user", "content": line}]
        try:
            reply = show(decoder.generate(asked if decoder.has_chat_template else line, **sampling))
            messages = [*asked, {"role": "assistant", "content": reply}]
        except Error as error:
            print(f"error: {error}\n       /clear starts a new chat", file=sys.stderr)
            status = 0 if sys.stdin.isatty() else 1
    return status


def main() -> int:
    given = parse_arguments()
    sampling = Sampling(
        max_new_tokens=given.max_new_tokens,
        temperature=given.temperature,
        top_k=given.top_k,
        top_p=given.top_p,
        seed=given.seed,
    )
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (It gives input() its line editing.)
    try:
        check(sampling, Sampling)  # A wrong option should not wait for the compiler.
        decoder = load_from(given)
        if not decoder.has_chat_template:
            if given.system is not None:
                raise Error(f"{given.model} has no chat template, so it takes no --system")
            print(f"note: {given.model} has no chat template, so it continues each line", file=sys.stderr)
        return converse(decoder, given.system, sampling)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())

"""Serves a decoder over HTTP, with OpenAI's API."""

import argparse
import contextlib
import ctypes
import ipaddress
import os
import sys
from collections.abc import Callable

from airc._command import Error, UsageError
from airc._load_arguments import add_load_arguments, load_from

__all__: list[str] = []
M_ARENA_MAX = -8


def number(least: int, most: int = sys.maxsize) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is {f'less than {least}' if int(text) < least else 'too large'}")
        return int(text)

    return integer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m airc.serve", description=__doc__)
    add_load_arguments(parser)
    add = parser.add_argument
    add("--max-batch", metavar="N", type=int, help="sequences that run at once (default: 8)")
    add("--kv-pool", metavar="TOKENS", type=int, help="a paged cache of this size, which all sequences share")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", metavar="N", type=number(0, 65535), default=8000, help="0 takes a free one (default: %(default)s)")
    add("--name", help="the model's name in requests (default: MODEL)")
    add("--api-key", metavar="KEY", default=os.environ.get("AIRC_API_KEY"), help="default: $AIRC_API_KEY, or none")
    add("--max-queue", metavar="N", type=number(0), default=64, help="sequences that may wait (default: %(default)s)")
    add("--max-request-bytes", metavar="N", type=number(1), default=2 << 20, help="default: %(default)s")
    given = parser.parse_args()
    if given.api_key == "":
        parser.error("the API key is empty")
    return given


def share_one_heap() -> None:
    """glibc gives new threads heaps of their own, up to eight for each core, and each grows to its own peak."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def serve(given: argparse.Namespace) -> None:
    try:
        from airc._server import Settings, listen, make_server
    except ImportError as error:
        raise Error(f"{error}; run `pip install fastapi uvicorn`, or install airc with its extra `serve`") from error
    share_one_heap()
    # A port that is taken should not wait for the compiler.
    with listen(given.host, given.port) as listener:
        host, port = listener.getsockname()[:2]
        if given.api_key is None and not ipaddress.ip_address(host).is_loopback:
            print(f"warning: anyone who can reach {host} can use the model; see --api-key", file=sys.stderr)
        settings = Settings(given.name or given.model, given.api_key, given.max_request_bytes, given.max_queue)
        server = make_server(load_from(given), settings)
        print(f"Serving {settings.name} at http://{f'[{host}]' if ':' in host else host}:{port}/v1", flush=True)
        server.run([listener])


def main() -> int:
    try:
        serve(parse_arguments())
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())

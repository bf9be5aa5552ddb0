"""Times llama.cpp with llama-bench, and prints what a decoder's generated program does."""

import argparse
import json
import resource
import shlex
import subprocess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefill", type=shlex.split, required=True, help="the command that times prefill")
    parser.add_argument("--decode", type=shlex.split, required=True, help="the command that times decode")
    args = parser.parse_args()

    (prefill,), (decode,) = (json.loads(subprocess.check_output(command)) for command in (args.prefill, args.decode))
    report = {
        "prefill_tokens_per_s": prefill["avg_ts"],
        "decode_tokens_per_s": decode["avg_ts"],
        "peak_rss_bytes": 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()

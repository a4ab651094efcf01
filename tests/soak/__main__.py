"""Long runs that show whether anything grows without bound."""

import argparse
import sys
import tempfile

from .clients import proxy_stays_flat
from .memory import stamps_do_no_harm
from .stamps import stamps_level_off


def main():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--stamps", action="store_true",
                        help="watch the stamps while keys come and go, and not the proxy while clients do")
    parser.add_argument("--memory", action="store_true",
                        help="run workloads on a nearly full Redis, directly and through the proxy")
    parser.add_argument("--seed", type=int, default=1, help="with --memory")
    parser.add_argument("--seconds", type=float, help="by default 600, or 300 with --stamps")
    parser.add_argument("--rate", type=float, help="new clients a second (200), or new keys (30,000)")
    parser.add_argument("--round-trip", type=float, default=0, metavar="MS",
                        help="with --stamps, how far away Redis is")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="lcnproxy-soak-") as folder:
        if options.memory:
            if not stamps_do_no_harm(folder, options.seed):
                sys.exit("FAILED: the proxy caused errors or evictions.")
        elif not options.stamps:
            if not proxy_stays_flat(folder, options.rate or 200, options.seconds or 600):
                sys.exit("FAILED: memory or descriptors grew.")
        elif not stamps_level_off(folder, options.rate or 30_000, options.seconds or 300,
                                  options.round_trip / 1000):
            sys.exit("FAILED: dead stamps piled up.")


main()

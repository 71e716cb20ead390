"""Fuzzes graphc's parsers with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import argparse
import os
import re
import subprocess
import sys

from fuzz.seeds import LARGEST, SEEDS, WORDS, write_dictionary, write_seeds
from support.tool import ROOT

FOLDER = ROOT / "build/fuzz"
FUZZER = ROOT / "build/sanitized/bin/fuzzer"


def fuzz(target: str, seconds: int) -> bool:
    """The corpus is kept, so each run goes on from the last."""
    corpus, log = FOLDER / target, FOLDER / f"{target}.log"
    write_seeds(target, corpus)
    options: dict[str, object] = {
        "max_total_time": seconds,
        "max_len": LARGEST,
        "timeout": 60,
        "rss_limit_mb": 4096,
        "artifact_prefix": f"{corpus}-",
        "detect_leaks": 0,  # only at exit: interned sizes would start a search after every input
        "print_final_stats": 1,
    }
    if target in WORDS:
        options["dict"] = dictionary = FOLDER / f"{target}.dict"
        write_dictionary(target, dictionary)
    with log.open("w") as output:
        result = subprocess.run(
            [FUZZER, corpus, *(f"-{name}={value}" for name, value in options.items())],
            env=os.environ | {"GRAPHC_FUZZ_TARGET": target},
            stderr=output,
            check=False,
        )
    inputs = re.findall(r"executed_units: (\d+)", log.read_text(errors="replace")) or ["no"]
    verdict = "clean" if result.returncode == 0 else f"FAILED; see {log}"
    print(f"{target}: {inputs[0]} inputs, {verdict}", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    options = parser.parse_args()
    if unknown := [name for name in options.targets if name not in SEEDS]:
        parser.error(f"no target {unknown[0]}: choose from {', '.join(SEEDS)}")
    clean = [fuzz(target, options.seconds) for target in options.targets or SEEDS]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Makes FX test cases with PyTorch. Without names, it makes those that the repository keeps.

cd test/ir/import/fx && python -m make_cases cases [NAME...]
"""

import argparse
import sys
import traceback
import warnings
import zlib
from pathlib import Path

import torch

from . import algorithms, architectures, dumps, dynamo, operators, programs, routes


def main() -> int:
    kinds = (operators, algorithms, programs, dumps, dynamo)
    kept = dict(maker for kind in kinds for maker in kind.makers())
    known = kept | dict(dynamo.operator_makers()) | dict(routes.makers())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "names", nargs="*", help="cases, or [dynamo.]hf.TYPE, timm.NAME or torchvision.NAME"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    failures = 0
    for name in options.names or kept:
        torch.manual_seed(zlib.crc32(name.encode()))
        try:
            (known.get(name) or architectures.maker(name))(options.folder / name)
        except Exception as error:  # PyTorch raises all kinds, and the other cases are still of use
            failures += 1
            print(f"{name}: {traceback.format_exception_only(error)[-1][:300]}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

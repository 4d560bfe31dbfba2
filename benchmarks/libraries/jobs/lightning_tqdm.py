"""Lightning with the tqdm progress bar, which is its default where Rich is not installed."""

import argparse
from pathlib import Path

from lightning.pytorch.callbacks import TQDMProgressBar
from lightning_fit import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    main(args.seed, args.out, TQDMProgressBar())

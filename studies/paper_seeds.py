"""How much does the paper's recipe vary on MNIST, when all three networks are trained anew?"""

import argparse

from advlib import grid
from studies.figure1 import BOTH
from studies.options import BadOption, Options
from studies.runs import curves, record_runs
from studies.writer import Record


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=4, help="how many runs, from seed 0 upwards")


def whole_runs(options: Options, seeds: int) -> Record:
    if seeds < 1:
        raise BadOption(f"--seeds must be at least 1; got {seeds}")
    cells = grid(recipe="paper", dataset="mnist", students=BOTH, seed=range(seeds))
    return record_runs(cells, options, curves)

"""The default model's error on held-out districts, over several draws of the folds.

    python -m benchmarks.germany_error [--data rki] [--seeds 10] [--paper PRECISION]

`--paper` adds the paper's network, trained in that precision.
"""

import argparse
from typing import get_args

import pandas as pd

import covjax
from covjax.analyses.compare import cross_fit
from covjax.analyses.compare.crossfit import JOINT
from covjax.analyses.compare.recipes import paper_recipe
from covjax.data import as_table
from covjax.data.sources import SOURCES
from covjax.studies.germany.panel import DistrictPanel
from covjax.studies.germany.samples import select
from covjax.studies.germany.strategies import DEFAULT, STRATEGIES
from covjax.training.recipe import Precision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="rki")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--paper", choices=get_args(Precision))
    options = parser.parse_args()
    covjax.configure()
    panel = DistrictPanel.read(as_table(SOURCES[options.data].load()))
    sample = select(panel, STRATEGIES[DEFAULT]).sample
    recipe = paper_recipe(*sample.targets.shape, panel=True)
    paper = recipe.replace(precision=options.paper) if options.paper else None
    errors = [cross_fit(sample, paper, [JOINT], seed=s).held_out_mae for s in range(options.seeds)]
    print(pd.DataFrame(errors).agg(["mean", "std", "min", "max"]).round(4))


if __name__ == "__main__":
    main()

"""Make an environment, and print the tables of the paper's two experiments.

Arguments are passed to `fmog crossval`, as in `--seed 1`.
"""

import sys

from environment import prepare, run

prepare(".")
for title, config in (("Experiment I", "uci"), ("Experiment II", "yeast")):
    print(f"\n{title} (configs/{config}.yaml)\n", flush=True)
    run("fmog", "crossval", "--config", f"configs/{config}.yaml", *sys.argv[1:])

"""The time and peak memory of score, impute and predict on a million rows, beside those of reading them."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

N_ROWS, BLANK, MOST_MEGABYTES = 1_000_000, 0.1, 1000
WINE = Path(__file__).parents[1] / "data" / "wine.csv"
COLUMNS = "malic_acid,ash,alcalinity,magnesium,total_phenols,flavanoids"
SETTINGS = "{k: 2, indicators: independent, margins: none, starts: 1}"

# It runs apart, since a child's peak starts from its parent's.
MAKE_BLANKS = f"""
import numpy, pandas
table = pandas.read_csv("t.csv")
table.mask(numpy.random.default_rng(0).random(table.shape) < {BLANK}).to_csv("t.csv", index=False)
"""


def run(folder: str, *arguments: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of Python with these arguments."""
    began = perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(arguments)}")
    return perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    """An argument replaces the model's settings."""
    fmog, settings = ("-m", "fmog_cli"), sys.argv[1] if sys.argv[1:] else SETTINGS
    with TemporaryDirectory() as folder:
        run(
            folder, *fmog, "fit", str(WINE), "--columns", COLUMNS, f"--set=models.fmog={settings}", "-om.json"
        )
        run(folder, *fmog, "sample", "m.json", "-n", str(N_ROWS), "-o", "t.csv")
        run(folder, "-c", MAKE_BLANKS)
        peer, _ = run(folder, "-c", "import pandas; pandas.read_csv('t.csv').to_csv('out.csv')")
        print(f"pandas reads and writes the table in {peer:.1f} s")
        peaks = []
        for command, *flags in ["score"], ["impute"], ["predict", "--target", "flavanoids"]:
            seconds, peak = run(folder, *fmog, command, "m.json", "t.csv", *flags, "-o", "out.csv")
            print(f"{command:8} {seconds:5.1f} s, or {seconds / peer:.1f} times that, in {peak:.0f} MB")
            peaks.append(peak)
    if max(peaks) > MOST_MEGABYTES:
        sys.exit(f"Missed the target: {N_ROWS} rows in {MOST_MEGABYTES} MB.")


if __name__ == "__main__":
    main()

"""Write the manual's tables of which features combine, from those that the fit obeys."""

import re
from itertools import groupby
from pathlib import Path

from fmog_cli.fitting.combinations import RULES
from fmog_cli.fitting.recipes import RECIPES

PAGE = Path(__file__).parents[1] / "docs" / "models.md"
_ABILITIES = {
    "levels": "`k`",
    "map": "`map`",
    "bayes": "`bayes`",
    "lvm start": "`init: lvm`",
    "extensions": "margins, other indicators, shrinkage",
    "blanks": "blanks",
    "regressors": "covariates",
    "types": "types",
    "weights": "weights",
}


def tables() -> str:
    lines = ["| `kind` | `algorithm` | `inference` | Takes |", "|---|---|---|---|"]
    for method, recipe in RECIPES.items():
        takes = ", ".join(words for ability, words in _ABILITIES.items() if ability in recipe.takes)
        lines.append(f"| {' | '.join(f'`{key}`' if key else '' for key in method)} | {takes} |")
    lines += ["", "| This | Is | With |", "|---|---|---|"]
    for (first, verdict), rules in groupby(RULES, lambda rule: (rule.first, rule.verdict)):
        lines.append(f"| {first} | {verdict} | {'; '.join(rule.second for rule in rules)} |")
    return "\n".join(lines)


def page() -> str:
    return re.sub(r"(?s)(?<=<!-- combinations -->\n).*(?=<!-- end -->)", tables() + "\n", PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())

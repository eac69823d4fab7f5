"""fmog learn-graph"""

from pathlib import Path
from typing import Any

import click

from fmog_cli.commands import options


@click.command("learn-graph")
@options.request
@click.option("--stability", metavar="N", type=int, help="Count each edge in N random half-samples.")
@click.option(
    "-o",
    "--output",
    "outputs",
    type=options.PATH,
    multiple=True,
    help="A .json, .csv, .dot, .graphml, .png, .svg or .pdf file, or with --config a folder. Repeatable.",
)
@options.jobs
@options.quiet
def command(outputs: tuple[Path, ...], jobs: int, quiet: bool, **flags: Any) -> None:
    """Test every pair of columns for independence, and list the pairs."""
    from fmog_cli.commands import setup
    from fmog_cli.commands.console import Console, show
    from fmog_cli.experiment.folder import graph_path
    from fmog_cli.experiment.request import Request
    from fmog_cli.report.graph_formats import check_graph_path, export_graph
    from fmog_cli.report.text.graph_pairs import pair_listing
    from fmog_cli.report.text.wording import printable
    from fmog_cli.storage.atomic import check_writable

    console = Console(quiet)
    study = setup.begin(Request(**flags), console, jobs)
    outputs = outputs or tuple(filter(None, [study.config.output]))
    paths = {
        dataset.name: [
            graph_path(output, study.config, dataset.name) if flags["config"] else output
            for output in outputs
        ]
        for dataset in study.datasets
    }
    for path in (path for own in paths.values() for path in own):
        check_graph_path(path)
        check_writable(path, study.tables + study.graph_files)

    listings = []
    for dataset in study.datasets:
        learnt = setup.find_graph(dataset, console)
        for path in paths[dataset.name]:
            with console.noting_warnings(str(path)):
                export_graph(path, learnt)
            console.note(f"Wrote {path}")
        heading = f"{printable(dataset.name)}\n" if flags["config"] else ""
        listings.append(heading + pair_listing(learnt))
    show("\n\n".join(listings))

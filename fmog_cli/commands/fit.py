"""The commands that learn from whole tables: learn-graph and fit."""

from dataclasses import replace
from itertools import chain
from math import comb
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import click

from fmog_cli.commands import options
from fmog_cli.commands.console import Console, show
from fmog_cli.errors import InputError
from fmog_cli.report.text.formatting import printable
from fmog_cli.storage.atomic import check_writable

if TYPE_CHECKING:
    from fmog_cli.experiment.dataset import Dataset
    from fmog_cli.fitting.runtime import Runtime
    from fmog_cli.structure.learnt import LearntGraph


@click.command
@options.request
@click.option("--stability", metavar="N", type=int, help="Count each edge in N random half-samples.")
@options.output(
    "outputs",
    multiple=True,
    help="A .json, .csv, .dot, .graphml, .png, .svg or .pdf file, or with --config a folder. Repeatable.",
)
@options.jobs
@options.quiet
def learn_graph(outputs: tuple[Path, ...], jobs: int, console: Console, **flags: Any) -> None:
    """Test every pair of columns for independence, and list the pairs."""
    from fmog_cli.experiment.folder import graph_path
    from fmog_cli.experiment.request import Request
    from fmog_cli.experiment.study import open_study
    from fmog_cli.report.graph_formats import check_graph_path, export_graph
    from fmog_cli.report.text.graph_pairs import pair_listing

    study = open_study(Request(**flags), jobs, console.note, console.warn)
    outputs = outputs or tuple(filter(None, [study.config.output]))
    paths = {
        dataset.name: [
            graph_path(output, study.config, dataset.name) if flags["config"] else output
            for output in outputs
        ]
        for dataset in study.datasets
    }
    for path in chain(*paths.values()):
        check_graph_path(path)
        check_writable(path, study.inputs)

    listings = []
    for dataset in study.datasets:
        learnt = _find_graph(dataset, console)
        for path in paths[dataset.name]:
            with console.noting_warnings(str(path)):
                export_graph(path, learnt)
            console.note(f"Wrote {path}")
        heading = f"{printable(dataset.name)}\n" if flags["config"] else ""
        listings.append(heading + pair_listing(learnt))
    show("\n\n".join(listings))


@click.command
@options.request
@options.models
@options.output(help="The model file, or with --config a folder.")
@options.jobs
@options.quiet
def fit(output: Path | None, jobs: int, console: Console, **flags: Any) -> None:
    """Fit a density that keeps the graph's independences, and save it."""
    from fmog_cli.experiment.folder import graph_path, model_path
    from fmog_cli.experiment.request import Request
    from fmog_cli.experiment.study import open_study
    from fmog_cli.fitting.runtime import Runtime
    from fmog_cli.pipeline.whole_table import fit_table, with_recordings
    from fmog_cli.report.text.summary import fit_summary
    from fmog_cli.storage.graph_file import save_graph
    from fmog_cli.storage.model_file import save_model

    began = monotonic()
    study = open_study(Request(**flags), jobs, console.note, console.warn)
    to_folder = flags["config"] is not None
    output = study.destination(output, "DIR" if to_folder else "model.json")
    config = study.config
    fits = [(dataset, name) for dataset in study.datasets for name in study.plans]
    if len(fits) > 1 and not to_folder:
        raise InputError("With a TABLE, fit saves one model, named fmog. Set models.fmog, or use --config.")
    paths = [
        model_path(output, config, dataset.name, name) if to_folder else output for dataset, name in fits
    ]
    graph_paths = {  # a graph that was read from its own place in the folder stays as it is
        dataset.name: path
        for dataset in (study.datasets if to_folder else ())
        if (path := graph_path(output, config, dataset.name)).resolve()
        != (dataset.graph.file or Path()).resolve()
    }
    for path in (*paths, *graph_paths.values()):
        check_writable(path, study.inputs)

    study.check_needs()
    plan, runtime = study.plans[fits[0][1]], Runtime(jobs, began=began)
    if len(fits) == 1:  # A graph that several fits share is under the limit of none.
        runtime = runtime.limited(plan.time_limit, plan.stop_at)
    graphs = {dataset.name: _find_graph(dataset, console, runtime) for dataset in study.datasets}
    for dataset in study.datasets:
        study.check_plans(dataset, graphs[dataset.name].graph)
    for name, path in graph_paths.items():
        save_graph(path, graphs[name])

    summaries = []
    for (dataset, name), path in zip(fits, paths, strict=True):
        learnt, title = graphs[dataset.name], f"{dataset.name}, {name}"
        with console.status(title) as say:
            plan, runtime = study.plans[name], replace(runtime, show=say, began=began)
            model = fit_table(
                dataset, learnt.graph, learnt.was_learnt, dataset.roles, plan, config.seed, runtime
            )
        missing = config.datasets[dataset.name].format.missing or ()
        model = replace(with_recordings(model, dataset), missing=missing)
        save_model(path, model)
        console.note(*model.ruleset.notes(dataset.name))
        console.warn(title, model.record.warnings)
        console.note(f"Wrote {path}")
        summaries.append(fit_summary(title, model, model.ruleset.reduced(dataset)))
        began = monotonic()
    show("\n".join(summaries))


def _find_graph(dataset: "Dataset", console: Console, runtime: "Runtime | None" = None) -> "LearntGraph":
    with console.progress(None, comb(len(dataset.columns), 2), f"{dataset.name} pairs") as bar:
        learnt, warnings = dataset.find_graph(bar.update, runtime)
    console.warn(dataset.name, warnings)
    return learnt

"""fmog fit"""

from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError


@click.command("fit")
@options.request
@options.models
@click.option("-o", "--output", type=options.PATH, help="The model file, or with --config a folder.")
@options.jobs
@options.quiet
def command(output: Path | None, jobs: int, quiet: bool, **flags: Any) -> None:
    """Fit a density that keeps the graph's independences, and save it."""
    from fmog_cli.commands import setup
    from fmog_cli.commands.console import Console, show
    from fmog_cli.experiment.folder import graph_path, model_path
    from fmog_cli.experiment.request import Request
    from fmog_cli.fitting.runtime import Runtime
    from fmog_cli.pipeline.fit import fit_model
    from fmog_cli.report.text.summary import fit_summary
    from fmog_cli.storage.atomic import check_writable
    from fmog_cli.storage.graph_file import save_graph
    from fmog_cli.storage.model_file import save_model

    console, began = Console(quiet), monotonic()
    study, to_folder = setup.begin(Request(**flags), console, jobs), flags["config"] is not None
    output = setup.destination(output, study, "DIR" if to_folder else "model.json")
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
        check_writable(path, study.tables + study.graph_files)

    study.check_needs()
    graphs = {dataset.name: setup.find_graph(dataset, console) for dataset in study.datasets}
    for dataset in study.datasets:
        study.check_plans(dataset, graphs[dataset.name].graph)
    for name, path in graph_paths.items():
        save_graph(path, graphs[name])

    summaries = []
    for (dataset, name), path in zip(fits, paths, strict=True):
        graph, title = graphs[dataset.name].graph, f"{dataset.name}, {name}"
        with console.status(title) as say:
            model = fit_model(dataset, graph, study.plans[name], config.seed, Runtime(jobs, say, began))
        missing = config.datasets[dataset.name].format.missing or ()
        model = replace(model, missing=missing, roles=dataset.roles)
        save_model(path, model)
        console.warn(title, model.record.warnings)
        console.note(f"Wrote {path}")
        summaries.append(fit_summary(title, model, dataset))
        began = monotonic()
    show("\n".join(summaries))

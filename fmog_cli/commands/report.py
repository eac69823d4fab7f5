"""fmog report"""

from pathlib import Path

import click

from fmog_cli.commands import options


@click.command("report")
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.quiet
def command(folder: Path, quiet: bool) -> None:
    """Merge the finished tasks in DIR into its tables, and name those that are missing."""
    from fmog_cli.commands.console import Console
    from fmog_cli.commands.run_output import publish
    from fmog_cli.experiment.folder import load_run

    publish(folder, load_run(folder), Console(quiet))

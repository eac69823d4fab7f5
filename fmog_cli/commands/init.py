"""fmog init"""

from pathlib import Path

import click

from fmog_cli.commands import options
from fmog_cli.errors import InputError

_SHIPPED = Path(__file__).parents[1] / "shipped"


@click.command("init")
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.quiet
def command(folder: Path, quiet: bool) -> None:
    """Copy the paper's configs and data into DIR."""
    from fmog_cli.commands.console import Console
    from fmog_cli.storage.atomic import check_writable, write_atomically

    root = _SHIPPED if _SHIPPED.is_dir() else _SHIPPED.parents[1]  # a wheel, or a checkout
    sources = [*root.glob("configs/*.*"), *root.glob("data/**/*.*")]
    files = {folder / source.relative_to(root): source.read_bytes() for source in sorted(sources)}
    for path, content in files.items():
        check_writable(path)
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} is already there, and differs. Move it away, or choose another folder.")
    for path, content in files.items():
        write_atomically(path, content)
    config = folder / "configs" / "uci.yaml"
    Console(quiet).note(f"Wrote {len(files)} files. Try: fmog crossval --config {config}")

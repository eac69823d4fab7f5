"""`python -m fmog_cli` is the `fmog` command."""

from fmog_cli.commands.main import main

if __name__ == "__main__":
    main(prog_name="fmog")

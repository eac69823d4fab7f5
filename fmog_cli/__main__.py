"""The `fmog` program, which is also `python -m fmog_cli`."""

import gc


def run() -> None:
    # Imports make a great many objects that live to the end. Searching them for cycles, as they are made
    # and again at exit, would be a third of a short command's time.
    gc.set_threshold(100_000)
    try:
        from fmog_cli.commands.main import main

        main(prog_name="fmog")
    except KeyboardInterrupt:  # before a command has begun
        raise SystemExit(130) from None
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()

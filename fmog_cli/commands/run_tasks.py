"""The tasks of a cross-validation: listing them, or running and saving them with a log."""

from collections.abc import Sequence
from pathlib import Path

from fmog_cli.commands.console import Console, show
from fmog_cli.experiment.cluster import cluster_workers
from fmog_cli.experiment.crossval import CrossValidation, Graphs, run_tasks
from fmog_cli.experiment.folder import save_run, save_task, with_saved_tasks
from fmog_cli.experiment.record import RunRecord
from fmog_cli.experiment.tasks import Task
from fmog_cli.experiment.workers import ThisProcess, Workers, local_workers
from fmog_cli.report.text.task_listing import task_listing
from fmog_cli.report.text.wording import counted, printable


def list_tasks(
    validation: CrossValidation, tasks: Sequence[Task], folder: Path | None, console: Console
) -> None:
    so_far = with_saved_tasks(folder, validation.outline) if folder else validation.outline
    graphs = _find_graphs(validation, tasks, so_far, ThisProcess(1), console)
    show(task_listing(tasks, graphs, so_far.done))


def finish_tasks(
    validation: CrossValidation,
    tasks: Sequence[Task],
    folder: Path,
    jobs: int,
    scheduler: str | None,
    console: Console,
) -> None:
    """Run those of the tasks that the folder does not hold, and save each as it ends."""
    so_far = with_saved_tasks(folder, validation.outline)
    done = so_far.done
    pending = [task for task in tasks if task.key not in done]
    console.note(
        f"{counted(len(tasks), 'task')}: {len(tasks) - len(pending)} already done, {len(pending)} to run."
    )
    if not pending:
        return

    with (
        cluster_workers(scheduler, console.note)
        if scheduler
        else local_workers(jobs, len(pending)) as workers
    ):
        graphs = _find_graphs(validation, pending, so_far, workers, console)
        save_run(folder, so_far)  # from now on, `fmog report` can say what is missing
        with console.progress(None, len(pending), "tasks") as bar:
            for number, (task, record) in enumerate(run_tasks(pending, graphs, workers), start=1):
                save_task(folder, record)
                bar.update()
                if bar.disable:
                    outcome = record.outcome
                    time = f" in {outcome.seconds:.1f} s" * outcome.is_done
                    console.note(f"[{number}/{len(pending)}] {printable(task.title)}: {outcome.status}{time}")


def _find_graphs(
    validation: CrossValidation, tasks: Sequence[Task], so_far: RunRecord, workers: Workers, console: Console
) -> Graphs:
    with console.progress(None, len({task.fold for task in tasks}), "graphs") as bar:
        return validation.find_graphs(tasks, so_far, workers, bar.update)

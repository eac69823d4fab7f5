"""First runs, caches, completion and the example scripts."""

import errno
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import pytest
from click.testing import CliRunner
from numba.core.caching import IndexDataCacheFile
from numba.extending import is_jitted

from fmog_cli._numba.jit import kernel, without_compiling
from fmog_cli.commands.main import main
from tests.fits import ROOT, SAMPLES


@pytest.mark.slow
def test_first_runs_at_once_work_with_nowhere_to_cache(fmog, start, tmp_path):
    """A file stands where each folder would go, since permissions would not stop root."""
    site = tmp_path / "site"
    shutil.copytree(ROOT / "fmog_cli", site / "fmog_cli", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(site.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    line = f"score {SAMPLES / 'model-v1.json'} {ROOT / 'data' / 'heart.csv'} --jobs 1"
    runs = [start(f"fmog_cli {line} -o s.csv", PYTHONPATH=str(site), **nowhere) for _ in range(2)]
    assert [(run.communicate(), run.returncode) for run in runs] == [(("", ""), 0)] * 2
    assert Path("s.csv").read_text() == fmog(line).stdout
    assert not list(tmp_path.rglob("*.nb?"))


def halve(number):
    return number / 2


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert (kernel(halve)(3), kernel(halve)(5.0)) == (1.5, 2.5)
    return sorted(tmp_path.rglob("*.nbc"))


def test_a_second_run_loads_the_cache(cache):
    again = kernel(halve)
    assert (again(3), again.stats.cache_hits.total()) == (1.5, 1)


def test_code_that_a_race_misfiled_or_a_crash_cut_short_is_compiled_again(cache):
    for_integers, for_floats = cache
    for_floats.write_bytes(for_integers.read_bytes())
    for_integers.write_bytes(b"")
    assert (kernel(halve)(5.5), kernel(halve)(3)) == (2.75, 1.5)


def test_a_full_disk_does_not_stop_compiling(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert kernel(halve)(1j) == 0.5j


def test_the_compiler_is_off_only_for_the_thread_that_asks(cache):
    with ThreadPoolExecutor(1) as other, without_compiling():
        assert kernel(halve) is halve
        assert is_jitted(other.submit(kernel, halve).result())
    assert is_jitted(kernel(halve))


def test_threads_that_overlap_leave_the_compiler_on(cache):
    """The second tries to come in before the first has left, and leaves after it."""
    entered, first_has_left = threading.Event(), threading.Event()

    def second():
        with without_compiling():
            entered.set()
            first_has_left.wait()
            return kernel(halve)

    with ThreadPoolExecutor(1) as other:
        with without_compiling():
            decorated = other.submit(second)
            entered.wait(0.2)
        first_has_left.set()
        assert decorated.result() is halve
        assert is_jitted(other.submit(kernel, halve).result())


def test_the_version_is_the_packages(fmog):
    assert fmog("--version").stdout == f"fmog, version {version('fmog-cli')}\n"


@pytest.mark.parametrize(
    ("words", "offered"),
    [("cro", "plain,crossval"), ("crossval --sha", "plain,--shard"), ("fit --test h", "plain,hyppo")],
)
def test_the_shell_completes_commands_flags_and_choices(words, offered):
    asked = {"_FMOG_COMPLETE": "bash_complete", "COMP_WORDS": f"fmog {words}"}
    asked["COMP_CWORD"] = str(len(words.split()))
    assert CliRunner().invoke(main, env=asked, prog_name="fmog").stdout.split() == [offered]


@pytest.fixture
def script(tmp_path):
    """Run an example with an `fmog` on the path that adds `flags` to its arguments."""

    def run(line, flags="", **environment):
        fmog = tmp_path / "fmog"
        fmog.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m fmog_cli "$@" {flags}\n')
        fmog.chmod(0o755)
        environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
        name, *arguments = line.split()
        command = ["sh", ROOT / "scripts" / name, *arguments]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)

    return run


@pytest.mark.slow
def test_the_shell_loop_goes_on_past_a_bad_table(fmog, frame, script):
    result = script("each_table.sh out absent.csv t.csv", "--jobs 1 --folds 2 --set models={gaussian:}")
    assert result.stdout == "absent.csv: exit status 2, see out/absent.csv.log\nt.csv: done\n"
    assert result.returncode == 1
    assert Path("out/t.csv/scores.csv").read_text().count("converged") == 2


@pytest.mark.slow
def test_the_slurm_array_runs_its_own_shard(expected, script):
    result = script("slurm_array.sh c.yaml out", SLURM_ARRAY_TASK_ID="2", SLURM_ARRAY_TASK_COUNT="9")
    assert result.returncode == 0
    assert "[1/2] t, fold 2, gaussian" in result.stderr
    assert len(list(Path("out/tasks").iterdir())) == 2


def test_tables_whose_names_differ_only_in_case_or_folder_get_their_own_results(fmog, script):
    result = script("each_table.sh out a/t.csv b/T.csv c/t.csv", "--help")
    assert result.returncode == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["T.csv+.log", "t.csv++.log", "t.csv.log"]


@pytest.mark.parametrize("printed", ["17", "17;cluster"])
def test_the_slurm_recipe_waits_for_the_job_whatever_sbatch_prints(printed):
    recipe = re.findall(r"^#     (.*)", (ROOT / "scripts" / "slurm_array.sh").read_text(), re.MULTILINE)
    sbatch = f"""sbatch() {{ if [ "$1" = --parsable ]; then echo '{printed}'; else echo "$1"; fi; }}"""
    result = subprocess.check_output(["sh", "-c", "\n".join([sbatch, *recipe])], text=True)
    assert result == "--dependency=afterany:17\n"

"""The launch scripts, with stand-ins that print what the real programs would be asked."""

import os
import re
import subprocess
import time

import pytest

from conftest import ROOT


@pytest.fixture
def launch(tmp_path):
    def run(script, *arguments, **programs):
        for name, body in programs.items():
            (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
            (tmp_path / name).chmod(0o755)
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
        environment |= {"SLURM_JOB_ID": "7", "JAXALIGN": str(tmp_path / "jaxalign")}
        line = [ROOT / "launch" / script, *arguments]
        result = subprocess.run(line, env=environment, cwd=tmp_path, capture_output=True, text=True)
        return result.returncode, result.stdout.splitlines()

    return run


def test_the_gpu_check_names_tests_that_exist():
    paths = re.findall(r"tests/\S+", (ROOT / "launch" / "gpu_check.sh").read_text())
    assert paths and all((ROOT / path).exists() for path in paths)


def test_one_host_trains_each_size_and_stops_at_a_failure(launch):
    status, calls = launch("gpu_host.sh", "c", "o", "1M,2M,3M", "--config=x", jaxalign='echo "$*"; [[ $* != *2M* ]]')
    assert (status, calls) == (1, [f"train --corpus=c --words={n}M --out=o/{n}M --config=x" for n in (1, 2)])


@pytest.mark.parametrize(("status", "requeued"), [(0, []), (2, []), (143, ["requeue 7"])])
def test_slurm_queues_again_only_after_a_signal(status, requeued, launch):
    result = launch("slurm_train.sbatch", "--out=o", srun=f'echo "$*"; exit {status}', scontrol='echo "$*"')
    assert result == (status, ["jaxalign train --distributed --out=o", *requeued])


def test_tpu_workers_get_the_flags_intact(launch, tmp_path):
    programs = {"gcloud": 'bash -c "${!#/--command=/}"', "jaxalign": 'printf "%s|" "$@"'}
    assert launch("tpu_vm.sh", "pod", "zone", "--out=my run's", **programs)[0] == 0
    deadline = time.monotonic() + 60
    while not any(log.read_text() for log in tmp_path.glob("jaxalign.log")) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (tmp_path / "jaxalign.log").read_text() == "train|--distributed|--out=my run's|"

"""`--dask`, on a cluster that the test starts on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.stress.campaign.conftest import groups, wait_for
from tests.support import assert_refused

# In a process of its own, since Dask leaves threads and log handlers behind.
CLUSTER = """
import sys
from distributed import LocalCluster

with LocalCluster(
    n_workers=1, threads_per_worker=2, processes=True, protocol="tcp://", host="127.0.0.1",
    dashboard_address=None, worker_dashboard_address=None,
    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    pytest.importorskip("distributed", reason="needs the dask extra")
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER],
        env={
            **{k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"},
            "MKL_NUM_THREADS": "3",
            "TMPDIR": str(tmp_path_factory.mktemp("cluster")),
        },
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as cluster:
        found = cluster.stdout.readline().strip()
        assert found.startswith("tcp://127.0.0.1:")
        yield found


def test_without_the_extra_it_says_what_to_install(in_process, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert_refused(in_process("run", "--dask", "tcp://127.0.0.1:1"), "pip install distributed")


@pytest.mark.slow
def test_a_cluster_runs_the_same_seeds(stress, address):
    command = ["--runs", 6, "--seed", 5, "sh", "-c", "exit $((TASKGROUP_STRESS_SEED % 3))"]
    here, there = (stress.json("exec", *on, *command, status=1) for on in ([], ["--dask", address]))
    assert (there["runs"], there["failures"]) == (6, 4)
    assert groups(there) == groups(here)


@pytest.mark.slow
def test_a_hang_on_a_worker_is_diagnosed_and_its_evidence_comes_home(stress, address):
    options = ["--runtime=stdlib", "--workers=1", "--runs=1", "--evidence=ev", "--dask", address]
    (group,) = groups(stress.json("run", *options, status=1))
    assert (group["seeds"], group["summary"]) == ([0], "pool-starvation (proved)")
    assert len(list((stress.folder / "ev").iterdir())) == 1


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_campaign_stops_the_workers_runs(stress, address, number):
    script = f"[ $TASKGROUP_STRESS_SEED = 0 ] || TMPDIR='{stress.temp}' exec sleep 1000"
    process = stress.start("exec", "--runs", 9, "--json", "--dask", address, "sh", "-c", script)
    wait_for(lambda: len(stress.processes()) == 3)
    process.send_signal(number)
    out, _ = process.communicate()
    if number == signal.SIGINT:
        assert (process.returncode, json.loads(out)["runs"], stress.processes()) == (130, 1, [])
    wait_for(lambda: not stress.processes())


@pytest.mark.slow
def test_errors_are_one_line(stress, address):
    assert_refused(stress("exec", "--dask", address, "no-such-command"), "no-such-command")
    stress.customize("from stress._campaign.run import cluster; cluster._CONNECT = 0.5")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert_refused(stress("run", "--dask", nowhere), nowhere)


@pytest.mark.slow
def test_runs_do_not_get_the_variables_that_dasks_nanny_sets(stress, address):
    script = 'echo "[$PYTHONHASHSEED$OMP_NUM_THREADS] $MKL_NUM_THREADS"; false'
    (group,) = groups(stress.json("exec", "--dask", address, "sh", "-c", script, status=1))
    assert group["output"] == "[] 3\n"

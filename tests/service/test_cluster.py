import functools
import itertools
import socket
import time

import psutil
import pytest

import fastmargin as fm
from tests.service import cluster_jobs

pytest.importorskip("distributed")

from fastmargin.duv import cluster as dispatching
from fastmargin.duv.cluster import ClusterError, map_on_cluster


@pytest.fixture(scope="module")
def cluster(local_cluster):
    with local_cluster(2) as started:
        yield started


@pytest.fixture
def squares(cluster, tmp_path):
    def run(items, address=cluster.scheduler_address, build=None, **options):
        build = build or functools.partial(cluster_jobs.Warm, tmp_path)
        return map_on_cluster(address, build, cluster_jobs.square, items, **options)

    return run


def test_each_worker_is_warmed_once_and_freed_afterwards(squares, tmp_path):
    found = list(squares(range(60)))
    assert sorted((item, output[0]) for item, output in found) == [(n, n * n) for n in range(60)]
    marks = {output[1] for _, output in found}
    assert len(marks) == len({mark.split("-")[0] for mark in marks})
    assert {output[2] for _, output in found} == {2}
    deadline = time.monotonic() + 20
    while list(tmp_path.glob("*.warm")) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(tmp_path.glob("*.warm"))


def test_items_are_taken_only_as_workers_have_room(squares):
    endless = itertools.count()
    outputs = squares(endless)
    assert len(list(itertools.islice(outputs, 10))) == 10
    outputs.close()
    assert next(endless) <= 10 + 2 * 4 + 1


def test_an_item_that_fails_comes_with_its_own_error(squares):
    found = dict(squares([1, "bad", 3]))
    assert (found[1][0], found[3][0]) == (1, 9)
    assert isinstance(found["bad"], fm.InputError)
    assert str(found["bad"]) == "a bad item"


def test_it_connects_to_the_scheduler_and_nothing_else(squares, cluster, monkeypatch):
    import distributed

    clients, real = [], distributed.Client
    monkeypatch.setattr(
        distributed, "Client", lambda *a, **k: clients.append(real(*a, **k)) or clients[-1]
    )
    outputs = squares(range(20))
    list(itertools.islice(outputs, 10))
    assert set(clients[0].rpc.available) == {cluster.scheduler_address}
    assert clients[0].cluster is None
    outputs.close()


def test_an_item_that_hangs_fails_and_its_worker_gets_no_more(squares, tmp_path, monkeypatch):
    outputs = squares(itertools.chain(["stuck"], itertools.count()))
    try:
        for item, output in outputs:
            if item == "stuck":
                assert "did not finish it in 1.5 s" in str(output)
                break
            monkeypatch.setattr(dispatching, "MAX_ITEM_S", 1.5)  # once the workers have started
        assert len({output[1] for _, output in itertools.islice(outputs, 5, 25)}) == 1
    finally:
        outputs.close()
        for mark in tmp_path.glob("*.warm"):
            mark.unlink(missing_ok=True)


@pytest.mark.slow
def test_a_frozen_worker_is_passed_over(squares, cluster, caplog):
    frozen = psutil.Process(next(iter(cluster.workers.values())).pid)
    frozen.suspend()
    try:
        assert sorted(item for item, _ in squares(range(5), wait_s=2)) == list(range(5))
    finally:
        frozen.resume()
    assert "does not answer" in caplog.text


def test_a_killed_worker_loses_and_repeats_no_item(squares, tmp_path):
    items = [*range(20), "deadly once", *range(20, 40)]
    found = list(squares(items))
    assert (tmp_path / "died").exists()
    assert sorted((item for item, _ in found), key=items.index) == items
    assert not any(isinstance(output, Exception) for _, output in found)


@pytest.mark.slow
def test_an_item_that_keeps_killing_workers_is_the_only_failure(squares):
    found = list(squares([*range(10), "always deadly", *range(10, 20)]))
    failed = [(item, str(output)) for item, output in found if isinstance(output, Exception)]
    assert len(found) == 21
    assert failed == [("always deadly", "3 workers died on it, of a crash or for want of memory")]


@pytest.mark.slow
def test_workers_that_die_as_they_start_end_the_run(squares):
    with pytest.raises(ClusterError, match="die as they start"):
        list(squares(range(100), build=cluster_jobs.die))


def test_a_worker_that_cannot_build_ends_the_run_with_the_cause(squares):
    with pytest.raises(ClusterError, match="cannot start: the trees are damaged"):
        list(squares(range(100), build=cluster_jobs.unbuildable))


def test_a_worker_that_does_not_see_the_files_is_refused(squares, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which the workers are not in
    (tmp_path / "slide.tif").touch()
    with pytest.raises(ClusterError, match=r"does not see slide\.tif"):
        list(squares([1], files=["slide.tif"]))


def test_a_worker_of_another_version_is_refused(squares, monkeypatch):
    theirs = fm.__version__
    monkeypatch.setattr(fm, "__version__", "99")
    with pytest.raises(ClusterError, match=f"runs fastmargin {theirs}, and this is 99"):
        list(squares([1]))


def test_no_workers_and_a_lost_scheduler_are_errors(local_cluster, squares):
    with local_cluster(0) as empty:
        with pytest.raises(ClusterError, match="no worker is running"):
            list(squares([1], empty.scheduler_address, wait_s=0.4))

        def close_midway():
            empty.close()
            yield 1

        with pytest.raises(ClusterError, match="lost the Dask scheduler"):
            list(squares(close_midway(), empty.scheduler_address, wait_s=1))


def test_an_unreachable_scheduler_is_an_error(squares):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="cannot reach a Dask scheduler at"):
            list(squares([1], f"127.0.0.1:{silent.getsockname()[1]}", wait_s=0.3))


@pytest.mark.parametrize("address", [None, "", " "])
def test_no_address_starts_no_cluster(squares, address):
    with pytest.raises(fm.InputError, match="must be an address"):
        list(squares([1], address))

import math

import pytest
from oracle import assert_contract, realistic

import fewdims
from fewdims.machine import cgroups, memory, threads

V1 = "4:memory:/docker/job\n3:cpu,cpuacct:/docker/job\n1:name=systemd:/\n0::/\n"


@pytest.fixture
def confine(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "total", memory.total.__wrapped__)
    monkeypatch.setattr(threads, "_cpu_limit", cgroups.cpu_limit)
    return write


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"memory.max": "1000\n", "cpu.max": "150000 100000\n"}, (1000, 1.5)),
        ("0::/\n", {"memory.max": "max\n", "cpu.max": "max 100000\n"}, (math.inf, math.inf)),
        (
            "0::/job/step:1\n",
            {"job/memory.max": "500\n", "job/step:1/memory.max": "900\n", "job/cpu.max": "200 100\n"},
            (500, 2),
        ),
        (
            V1,
            {
                "memory/memory.limit_in_bytes": "9223372036854771712\n",
                "memory/docker/job/memory.limit_in_bytes": "700\n",
                "cpu/docker/job/cpu.cfs_quota_us": "-1\n",
                "cpu/docker/job/cpu.cfs_period_us": "100000\n",
            },
            (700, math.inf),
        ),
        (
            V1,
            {
                "memory/memory.limit_in_bytes": "700\n",
                "cpu/cpu.cfs_quota_us": "50000\n",
                "cpu/cpu.cfs_period_us": "100000\n",
            },
            (700, 0.5),
        ),
    ],
)
def test_limits_are_read_from_the_group_and_those_above_it(confine, membership, files, expected):
    confine(membership, files)
    assert (cgroups.memory_limit(), cgroups.cpu_limit()) == expected


def test_without_control_groups_there_is_no_limit(confine):
    assert cgroups.memory_limit() == cgroups.cpu_limit() == math.inf


def test_half_a_core_is_one_thread(confine):
    confine("0::/\n", {"cpu.max": "50000 100000\n"})
    with threads.blas_threads_for(5000) as count:
        assert count == 1
        assert {library.get_num_threads() for library in threads._libraries()} <= {1}


def test_a_small_container_takes_the_lanczos_route_or_refuses(confine):
    data = realistic(1300, 1200)
    assert fewdims.fit(data, 150).diagnostics.solver == "covariance"
    confine("0::/\n", {"memory.max": "60000000\n"})
    model = fewdims.fit(data, 150)
    assert model.diagnostics.solver == "krylov"
    assert_contract(model, data)
    with pytest.raises(fewdims.TooLargeError, match="1,200 × 1,200"):
        fewdims.fit(data, 600)

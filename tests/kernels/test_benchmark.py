"""The benchmark's output and its check of the results. No time is compared with anything."""

import json

import numpy as np
import pytest

from toco_py.kernels import benchmark, benchmark_cases, benchmark_peers


@pytest.fixture(autouse=True)
def smallest_cases_against_numpy(monkeypatch: pytest.MonkeyPatch) -> None:
    for kernel, cases in benchmark_cases.CASES.items():
        monkeypatch.setitem(benchmark_cases.CASES, kernel, lambda rng, cases=cases: [next(cases(rng))])
    monkeypatch.setattr(benchmark, "installed_peers", lambda: {"numpy": benchmark_peers.NumPy()})


def test_json_has_every_kernel_and_contender(capsys: pytest.CaptureFixture[str]) -> None:
    benchmark.main(["--json", "--seconds", "0"])
    kernels = json.loads(capsys.readouterr().out)["kernels"]
    assert list(kernels) == ["where", "gather_nd", "transpose"]
    assert list(kernels["where"]["cases"][0]["microseconds"]) == ["toco-py", "copy", "numpy"]


def test_table_of_one_kernel(capsys: pytest.CaptureFixture[str]) -> None:
    benchmark.main(["--kernel", "transpose", "--seconds", "0"])
    output = capsys.readouterr().out
    assert "float32[3, 4] by [1, 0]" in output
    assert output.count("geometric mean") == 1


def test_disagreement_stops_the_run(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(benchmark_peers.NumPy, "as_array", lambda *_: np.zeros(1))
    with pytest.raises(SystemExit, match="where disagrees with numpy"):
        benchmark.main(["--seconds", "0"])

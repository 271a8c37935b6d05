import shlex
from typing import NamedTuple

import numpy as np
import pytest

import sample_models
from toco_py.cli import main
from toco_py.support import child_process


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with graph.pb and samples.npz."""
    (tmp_path / "graph.pb").write_bytes(sample_models.frozen())
    np.savez(tmp_path / "samples.npz", image=sample_models.images())
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def toco(folder, capsys):
    def run(flags="", files="--input_file graph.pb --output_file model.tflite"):
        return Run(main(shlex.split(f"{files} {flags}")), *capsys.readouterr())

    return run


@pytest.fixture
def uninstall(monkeypatch):
    def hide(*packages):
        monkeypatch.setattr(child_process, "installed", lambda package: package not in packages)

    return hide


@pytest.fixture
def no_tensorflow(uninstall):
    """Starting TensorFlow takes seconds, so only the tests that are about it use it as the reference."""
    uninstall("tensorflow")

"""What differs on Windows. These tests need no TensorFlow, so that tools/check_windows.sh can run them under Wine."""

import gc
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import toco_py

EXAMPLE = Path(__file__).parents[2] / "examples/where_gather.pbtxt"


def toco(*arguments, **environment):
    command = [sys.executable, "-m", "toco_py", *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_the_command_line_converts_and_validates_in_a_folder_with_an_awkward_name(tmp_path):
    (folder := tmp_path / "mödel 模型").mkdir()
    model = shutil.copy(EXAMPLE, folder)
    printed = toco(
        "--input_file", model, "--output_file", folder / "a.tflite", "--validate", "--report", folder / "a.html"
    )
    assert b"Validation passed" in printed
    assert (folder / "a.tflite").read_bytes() == toco_py.convert(EXAMPLE).to_bytes()
    toco("--input_file", model, "--output_file", folder / "a.xml")
    assert sorted(os.listdir(folder)) == ["a.bin", "a.html", "a.tflite", "a.xml", EXAMPLE.name]


def test_inspection_prints_to_a_pipe_in_a_legacy_code_page(tmp_path):
    model = shutil.copy(EXAMPLE, tmp_path / "模型.pbtxt")
    assert b"--output_file" in toco("--input_file", model, "--inspect", PYTHONIOENCODING="cp1252")


def test_quantising():
    (x,) = toco_py.convert(EXAMPLE).model[0].graph.inputs
    samples = list(np.random.default_rng(0).random((4, *[n if isinstance(n, int) else 8 for n in x.shape]), np.float32))
    assert (
        toco_py.convert(EXAMPLE, inference_type="INT8", calibration_data=samples, min_snr=0).to_bytes()[4:8] == b"TFL3"
    )


def test_the_source_can_be_removed_once_the_result_is_gone(tmp_path):
    model = shutil.copy(EXAMPLE, tmp_path)
    toco_py.convert(model).save(tmp_path / "model.tflite")
    gc.collect()
    os.remove(model)
    assert os.listdir(tmp_path) == ["model.tflite"]


def test_an_unpacked_archive_is_removed_with_the_result(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.write(EXAMPLE, "graph.pb")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert toco_py.convert(tmp_path / "model.zip").to_bytes() == toco_py.convert(EXAMPLE).to_bytes()
    gc.collect()
    assert os.listdir(tmp_path) == ["model.zip"]


@pytest.mark.skipif(sys.platform != "win32", reason="other systems replace a file that is in use")
def test_a_file_that_an_interpreter_has_mapped_stays_whole(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(b"earlier")
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ):  # noqa: SIM117
        with pytest.raises(toco_py.ConversionError, match="close the interpreter"):
            toco_py.convert(EXAMPLE).save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"earlier"]

"""Opens the checkpoint that a user means: by its prefix, by one of its files, or by its folder."""

from __future__ import annotations

import os
import re

from toco_py.errors import ConversionError, listed
from toco_py.frontend.tensorflow.files.checkpoint import Bundle, Checkpoint
from toco_py.frontend.tensorflow.files.checkpoint_v1 import SliceTables
from toco_py.frontend.tensorflow.files.graph_file import contents
from toco_py.frontend.tensorflow.files.model_folder import Folder
from toco_py.frontend.tensorflow.files.tensors import TensorReader


def open_checkpoint(path: str, reader: TensorReader) -> Checkpoint:
    if os.path.isdir(path):
        path = _latest(path)
    prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$|-\d{5}-of-\d{5}$", "", path)
    parent, name = os.path.split(prefix)
    if os.path.isfile(f"{prefix}.index"):
        return Bundle(Folder(parent, f"{prefix}.index"), name, reader)
    files = sorted(os.listdir(parent or ".")) if os.path.isdir(parent or ".") else []
    shards = [file for file in files if re.fullmatch(rf"{re.escape(name)}(-\d+-of-\d+)?", file)]
    if not shards:
        found = [os.path.join(parent, file.removesuffix(".index")) for file in files if file.endswith(".index")]
        advice = f"Did you mean {listed(found)}?" if found else "Pass its prefix, such as model.ckpt-1000."
        raise ConversionError(f"there is no checkpoint {path}. {advice}")
    folder = Folder(parent, os.path.join(parent, shards[0]))
    return SliceTables(prefix, [folder.file(shard) for shard in shards], reader)


def _latest(folder: str) -> str:
    """The state file holds paths of the machine that trained the model, so only their last part is used."""
    files = sorted(os.listdir(folder))
    prefixes = [file.removesuffix(".index") for file in files if file.endswith((".index", ".ckpt"))]
    if "checkpoint" in files:
        state = contents(Folder(folder, os.path.join(folder, "any")).file("checkpoint"))[0]
        latest = re.match(rb'\s*model_checkpoint_path: *"(?:[^"\n]*[/\\])?([^"/\\\n]+)"', state[:4096])
        if latest and (name := os.fsdecode(latest[1])) in (*prefixes, *files):
            prefixes = [name]
    if len(prefixes) != 1:
        found = f"several: {listed(prefixes)}" if prefixes else "none"
        raise ConversionError(f"--checkpoint needs one checkpoint, but {folder} has {found}.")
    return os.path.join(folder, prefixes[0])

"""How far the results move on a device that computes in float16."""

from __future__ import annotations

from toco_py.stages import Stages
from toco_py.support.child_process import ChildError
from toco_py.validate.metrics import Noise, is_real
from toco_py.validate.model_runner import ModelRunner
from toco_py.validate.reference import Reference
from toco_py.validate.runtimes import usable_runtime

POOR_SNR_DB = 25.0


def float16_note(stages: Stages, reference: Reference) -> str:
    """About the worst output; empty if the runtime has no such mode. The app chooses it, so this is no verdict."""
    runtime = usable_runtime(stages.target.runtime, stages.model)[0]
    if runtime is None or runtime.in_float16 is None:
        return ""
    advice = "Set the GPU's precision to float32 in the app."
    try:
        results = ModelRunner(stages.model, stages.target).run_file(reference.calls, stages.file, runtime.in_float16)
    except ChildError as error:
        return f"In float16, the phones' default, the file does not run: {error}. {advice}"
    noises: dict[str, Noise] = {}
    for at, (call, values) in enumerate(zip(reference.calls, results)):
        for position, (got, want) in enumerate(zip(values, reference.results[at])):
            if is_real(want) and (at, position) not in reference.random:
                noises.setdefault(stages.model[call.signature].output_names[position], Noise()).add(got, want)
    measured = [(noise.snr_db, name) for name, noise in noises.items() if noise.snr_db is not None]
    if not measured:
        return ""
    decibels, name = min(measured)
    note = f"In float16, the phones' default, the lowest signal-to-noise ratio is {decibels:.1f} dB, for {name!r}."
    return note if decibels >= POOR_SNR_DB else f"{note} {advice}"

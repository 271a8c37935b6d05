"""CTC decoders."""

import numpy as np
import pytest

from operators.rows import Row, i32, raw, table
from oracle import EVERYWHERE, Case, floats, op_names


def greedy(logits, lengths):
    settings = [(False, -1), (True, -1), (True, 0)]
    return [
        raw.CTCGreedyDecoder(inputs=logits, sequence_length=lengths, merge_repeated=m, blank_index=i)
        for m, i in settings
    ]


def beam_search(width, paths=1, merge=False):
    return lambda logits, lengths: raw.CTCBeamSearchDecoder(
        inputs=logits, sequence_length=lengths, beam_width=width, top_paths=paths, merge_repeated=merge
    )


ALL_BLANK = [np.float32([[[0, 1, 9]], [[0.3, 0.1, 9]], [[2, 0.5, 9]], [[0.7, 0, 9]]]), i32([4])]

test_rows = table(
    {
        "greedy": Row(greedy, floats(12, 3, 3), i32([12, 0, 7]), also=[ALL_BLANK]),
        "beam search": Row(beam_search(8, 3, True), floats(9, 2, 4) * 2, i32([9, 5]), also=[ALL_BLANK]),
        "one beam": Row(beam_search(1), floats(9, 3, 4), i32([9, 0, 1])),
        "many classes": Row(beam_search(20, 2), floats(6, 1, 30) * 3, i32([6])),
    }
)


@pytest.mark.parametrize("width", [2, 3, 5])
def test_narrow_beams_are_pruned_in_tensorflows_order(width):
    Case(beam_search(width, width), floats(14, 60, 4, seed=width), np.full(60, 14, np.int32)).check(on=EVERYWHERE)


def test_custom_operator_on_request():
    case = Case(beam_search(8, 2), floats(9, 2, 4), i32([9, 5]))
    conversion = case.check(on=["interpreter"], allow_custom_ops=True)
    assert op_names(conversion) == ["CtcBeamSearch"]
    assert b"CTC_BEAM_SEARCH_DECODER" in conversion.to_bytes()
    assert b"CTC_BEAM_SEARCH_DECODER" not in case.convert().to_bytes()

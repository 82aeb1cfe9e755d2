"""Dumps and evidence of each runtime, as release 0.1.0 wrote them, keep their answers.

They hold that release's private file and function names. Never make them again.
"""

import csv
from pathlib import Path

import pytest

from stress._diagnosis import Diagnosis
from stress._diagnosis.readers import read

RELEASED = Path(__file__).with_name("released")
ANSWERS = list(
    csv.DictReader((RELEASED / "answers.tsv").read_text("utf-8").splitlines(), delimiter="\t")
)


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer["file"])
def test_a_stored_dump_gives_the_released_answer(answer):
    found = Diagnosis(read((RELEASED / answer["file"]).read_bytes())).to_dict()
    assert (found["cause"], found["certainty"]) == (answer["cause"], answer["certainty"])

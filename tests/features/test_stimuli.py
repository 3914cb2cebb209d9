import pandas as pd
import pytest

import megdask as md
from megdask.features.stimuli import read_features

LABELS = pd.Index(["2", "01"])


@pytest.mark.parametrize("content", ["Stimulus,a,b\n01,1,2\n2,3,4\n9,5,x\n", ";a;b\n01;1;2,0\n2;3;4\n"])
def test_features_are_matched_by_label(tmp_path, content):
    (tmp_path / "table.csv").write_text(content)
    assert read_features(tmp_path / "table.csv", LABELS).values.tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("stimulus,a\n01,1\n3,2\n", "no row for the stimuli '2'"),
        ("stimulus,a\n01,1\n2,#DIV/0!\n", "'2' has '#DIV/0!' in the column 'a'"),
        ("stimulus,a\n01,1\n2,2\n2,3\n", "more than one row for '2'"),
        ("name,a\n01,1\n2,2\n", "needs a column 'stimulus'"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "table.csv").write_text(content)
    with pytest.raises(md.InputError, match=message):
        read_features(tmp_path / "table.csv", LABELS)


def test_a_very_large_table_gives_the_same_numbers(tmp_path, monkeypatch):
    (tmp_path / "table.csv").write_text("stimulus,a,b\n07,1,2.5\nNA,3,4\n")
    labels = pd.Index(["NA", "07"])
    monkeypatch.setattr("megdask.features.stimuli.MAX_BYTES", 10)
    assert read_features(tmp_path / "table.csv", labels).values.tolist() == [[3, 4], [1, 2.5]]

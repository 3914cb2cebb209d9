import pytest

import megdask as md
from tests.analyses.rsa.designs import SENTENCE_MODELS, rsa, small_study


@pytest.fixture(scope="session")
def even(tmp_path_factory):
    return small_study(tmp_path_factory.mktemp("even"), [4, 4, 4])


@pytest.fixture(scope="session")
def uneven(tmp_path_factory):
    return small_study(tmp_path_factory.mktemp("uneven"), [[4, 5, 5, 4, 5, 5], [5, 5, 4, 5, 5, 5]])


@pytest.fixture(scope="session")
def sentences(tmp_path_factory):
    path = tmp_path_factory.mktemp("sentences") / "study.zarr"
    return md.simulate(path, subjects=2, repetitions=4, sensors=24, sfreq=10, rejection=0, sources=2)


@pytest.fixture(scope="session")
def geometries(sentences):
    return rsa(sentences, models=SENTENCE_MODELS, noise_ceiling=False, times=[0, 0]).model_rdm

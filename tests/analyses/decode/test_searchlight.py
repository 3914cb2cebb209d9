"""Searchlights over sensors and sources, against scikit-learn on each neighbourhood, and MNE's adjacency."""

import mne
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from mne.minimum_norm import apply_inverse_epochs

import megdask as md
from megdask.plan.axes import axis
from tests.analyses.decode.designs import decoded, plan_of, signal
from tests.analyses.decode.test_sources import planted  # noqa: F401
from tests.analyses.test_inference import infer
from tests.noise import TESTS, assert_holds_level
from tests.references import decoding as slow

Y = np.arange(40) % 2


def cap(count=32):
    montage = mne.channels.make_standard_montage("biosemi32")
    return mne.create_info(montage.ch_names[:count], 10, "eeg").set_montage(montage)


def helmet():
    return mne.channels.read_meg_canonical_info("neuromag", verbose="error")


def both():
    info = mne.io.RawArray(np.zeros((306, 1)), helmet(), verbose="error").pick("mag")
    eeg = mne.io.RawArray(np.zeros((32, 1)), cap(), verbose="error")
    return info.add_channels([eeg], force_update_info=True).info


def recording(info, seed=0, bads=(), times=2):
    data = signal(np.random.default_rng(seed), Y, len(info.ch_names), times)
    data -= data.mean(1, keepdims=True)  # of deficient rank
    epochs = mne.EpochsArray(data, info, metadata=pd.DataFrame({"y": Y}), proj=False, verbose="error")
    epochs.info["bads"] = list(bads)
    return epochs


def linked(labels):
    names = labels.centre.values
    return {(names[one], names[other]) for one, other in axis("centre").links(labels)}


@pytest.mark.parametrize(
    ("info", "searchlight", "bads"),
    [
        (cap, {"radius": 0.06}, ["Cz", "F3"]),
        (cap, {"neighbours": 4}, ["Cz", "F3"]),
        (helmet, {"radius": 0.04}, ["MEG 0113", "MEG 0121", "MEG 0122", "MEG 0123"]),
        (helmet, {"neighbours": 3}, ["MEG 0113"]),
        (both, {"radius": 0.06}, ["Cz"]),
    ],
)
def test_each_centre_is_the_model_of_its_neighbourhood(tmp_path, info, searchlight, bads):
    info = info()
    recordings = {"a": recording(info, 0, bads), "b": recording(info, 1)}
    result = decoded(md.ingest(recordings, tmp_path / "study.zarr"), searchlight=searchlight, model="ridge")
    points = np.array([channel["loc"][:3] for channel in info["chs"]])
    firsts = np.sort(np.unique(points.round(5), axis=0, return_index=True)[1])
    assert result.centre.values.tolist() == [info.ch_names[first] for first in firsts]
    for subject, epochs in recordings.items():
        good = ~np.isin(info.ch_names, epochs.info["bads"])
        found = result.sel(subject=subject)
        for first in [*firsts[:3], *firsts[3::14], *np.flatnonzero(np.array(info.ch_names) == "Cz")]:
            apart = np.linalg.norm(points - points[first], axis=1)
            ours = found.decision.sel(centre=info.ch_names[first]).values
            if not good[apart < 1e-5].any():
                assert np.isnan(ours).all() and "a: " in " ".join(result.attrs["notes"])
                continue
            places = np.sort(
                np.array([apart[i] for i in firsts if good[np.isclose(points, points[i]).all(1)].any()])
            )
            reach = searchlight.get("radius") or places[searchlight["neighbours"] - 1] + 1e-12
            if "neighbours" in searchlight and np.isclose(places[searchlight["neighbours"]], reach):
                continue  # equally near sensors go by their order
            X = epochs.get_data()[:, good & (apart < reach)].transpose(2, 0, 1)
            expected = slow.cross_validate("ridge", [1.0], X[:1], Y, found.fold.values)[0, 0]
            assert slow.disagreement(ours[..., 0], expected) < 1e-3


@pytest.mark.parametrize(("info", "kind"), [(cap, "eeg"), (helmet, "mag"), (helmet, "grad")])
def test_centres_are_adjacent_as_in_mne(tmp_path, info, kind):
    info = info()
    study = md.ingest({"a": recording(info)}, tmp_path / "study.zarr")
    labels = plan_of(study, searchlight={"neighbours": 2}, channels="grad" if kind == "grad" else None).labels
    adjacency, names = mne.channels.find_ch_adjacency(info, kind)
    centre_of = {name[:-1] if kind != "eeg" else name: name for name in labels.centre.values}
    centres = [centre_of[name if kind == "eeg" else name[:-1]] for name in names]
    links = {(centres[one], centres[other]) for one, other in zip(*adjacency.nonzero(), strict=True)}
    expected = {link for one, other in links if one != other for link in ((one, other), (other, one))}
    assert linked(labels) == expected


def test_it_combines_with_concatenation_generalization_and_pairs(tmp_path):
    table = pd.DataFrame({"y": np.arange(40) % 4, "stimulus": 100 + np.arange(40)})
    recordings = {"a": recording(cap(8), 0, ["F3"]), "b": recording(cap(8), 1)}
    for epochs in recordings.values():
        epochs.metadata = table
    study = md.ingest(recordings, tmp_path / "study.zarr")
    keys = {
        "subjects": "concatenate",
        "instances": 1,
        "generalize": True,
        "pairwise": True,
        "permutations": 3,
    }
    lit = md.decode(study, target="y", searchlight={"neighbours": 1}, **keys)
    alone = decoded(study, rois={"Fp1": ["Fp1"]}, **keys)
    assert lit.null.dims == ("permutation", "metric", "pair", "centre", "time", "test_time")
    np.testing.assert_allclose(lit.null.sel(centre="Fp1"), alone.null.sel(roi="Fp1"), atol=1e-6)
    assert np.isfinite(lit.score).all()


def test_a_map_holds_its_level_on_noise_and_finds_a_planted_patch(tmp_path):
    rng, info = np.random.default_rng(0), cap(6)
    labels = np.arange(20) % 2
    data = rng.normal(size=(20, 6, TESTS + 40)) + rng.normal(size=(20, 1, TESTS + 40))
    data[:, :2, TESTS:] += 3 * labels[:, None, None]
    epochs = mne.EpochsArray(data, info, metadata=pd.DataFrame({"y": labels}), verbose="error")
    study = md.ingest({"a": epochs}, tmp_path / "study.zarr")
    result = decoded(
        study, searchlight={"neighbours": 2}, model="ridge", metrics="auc", permutations=39, cv=2
    )
    # Independent windows stand for separate studies, each with the centres as its family.
    maps = result[["score", "null"]].squeeze(["metric", "subject"]).drop_vars("time").rename(time="study")
    maps = np.concatenate([maps.score.values[None], maps.null.values]).transpose(0, 2, 1)
    tests = infer(
        xr.DataArray(maps, result.centre.coords, ("permutation", "metric", "centre")), correction="tfce"
    )
    assert_holds_level(tests.p[:TESTS, 3], "searchlight p", at_least=0.01)
    for name in ("p_max", "p_cluster", "p_tfce"):
        assert_holds_level(tests[name][:TESTS].min("centre"), f"searchlight {name}", at_least=0.01)
        power = float((tests[name][TESTS:, 0] <= 0.05).mean())
        print(f"searchlight {name}, power: {power:.0%}")
        assert power > 0.7


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"searchlight": {"radius": 4}}, "every sensor position. It is in metres"),
        ({"searchlight": {"radius": 0.001}}, "only its centre"),
        ({"searchlight": {"neighbours": 33}}, "32 sensor positions"),
        ({"searchlight": {"neighbours": 3, "radius": 0.1}}, "either 'radius'"),
        ({"searchlight": {"neighbours": 3}, "rois": {"a": ["Cz"]}}, "Remove 'rois'"),
        ({"searchlight": {"neighbours": 3}, "patterns": True}, "one model over the sensors"),
        ({"searchlight": {"neighbours": 3, "over": "sources"}}, "attach_sources"),
    ],
)
def test_refusals(keys, cause):
    with pytest.raises(md.InputError, match=cause):
        md.decode(recording(cap()), target="y", **keys)


def test_channels_without_positions_are_named():
    with pytest.raises(md.InputError, match=r"lacks for '0', '1'.*montage"):
        md.decode(recording(mne.create_info(2, 10, "eeg")), target="y", searchlight={"radius": 0.04})


def test_sources_are_near_along_the_surface(planted):  # noqa: F811
    study, recordings, inverse, label, y = planted
    keys = {"model": "ridge", "metrics": "auc", "where": {"subject": "a"}, "cv": 2}
    result = decoded(study, searchlight={"radius": 0.02, "over": "sources"}, **keys).squeeze()
    with mne.use_log_level("error"):
        spaces = mne.add_source_space_distances(inverse["src"].copy(), dist_limit=0.03)
        estimates = apply_inverse_epochs(recordings["a"], inverse, 1 / 9, pick_ori="normal")
        adjacency = mne.spatial_src_adjacency(inverse["src"])
    X, left = np.array([estimate.data[:, 0] for estimate in estimates]), len(spaces[0]["vertno"])
    for centre in (5, 300, left + 77):
        space, offset = spaces[int(centre >= left)], left * (centre >= left)
        apart = space["dist"][space["vertno"]][:, space["vertno"]].toarray()[centre - offset]
        members = offset + np.flatnonzero((apart > 0) & (apart < 0.02))
        expected = slow.cross_validate(
            "ridge", [1.0], X[None][..., [centre, *members]], y, result.fold.values
        )
        assert slow.disagreement(result.decision[centre].values, expected[0, 0]) < 1e-3
    names = result.centre.values
    assert linked(result) == {
        (names[i], names[j]) for i, j in zip(*adjacency.nonzero(), strict=True) if i != j
    }
    inside = (result.centre_hemisphere == "lh") & result.centre_vertex.isin(label.vertices)
    assert result.score[inside].max() > result.score.median() + 0.2
    nearest = (
        plan_of(study, searchlight={"neighbours": 7, "over": "sources"}).stages[0].compute.compute.decoder
    )
    assert nearest.problems[0].train.at("rh-9").size == 7
    with pytest.raises(md.InputError, match="every source of a hemisphere"):
        plan_of(study, searchlight={"radius": 2, "over": "sources"})

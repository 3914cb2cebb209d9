import io
import shutil

import matplotlib.pyplot as plt
import mne
import nibabel
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import megdask as md
from megdask import figures
from megdask.figures import surfaces
from tests.analyses.contrast.scores import labelled, noise
from tests.figures.looks import assert_legible
from tests.figures.zoo import LABELS, ODD, ODD_NAME, SPAN, zoo


@pytest.fixture
def study(tmp_path_factory):
    return zoo(tmp_path_factory.getbasetemp())[0]


@pytest.fixture
def results(tmp_path_factory):
    yield zoo(tmp_path_factory.getbasetemp())[1]
    plt.close("all")


def one(result):
    return result.sel(subject="01", n_states=3)


def contrast(**keys):
    """Made-up scores, whose first side is higher early and lower late."""
    a, b = (labelled(side) for side in noise(np.random.default_rng(0), 2, 14, 40))
    a[:, 5:12], b[:, 25:35] = a[:, 5:12] + 2, b[:, 25:35] + 2
    return md.contrast(a.assign_coords(age=("subject", a.values[:, 8])), b, permutations=199, **keys)


def regions(r):
    return {"$x$": r["verb regions"], "<b>": r["voice regions"]}


def on_sources(result):
    """A searchlight over sensors, as if its centres were vertices of fsaverage5."""
    count, sizes = result.sizes["centre"], {"lh_size": 10_242, "rh_size": 10_242}
    sides = np.resize(["lh", "rh"], count)
    return result.assign_coords(
        centre_vertex=("centre", np.arange(count) // 2, sizes), centre_hemisphere=("centre", sides)
    )


def test_the_scalp_rings_the_significant_sensors_alone(results):
    significant = results["searchlight"].significant.sel(time=0.3)
    ax = figures.scalp(results["searchlight"], 0.3).axes[0]
    (rings,) = (each for each in ax.collections if each.get_label() == "significant")
    assert 0 < len(rings.get_offsets()) == significant.sum()


DRAWINGS = {
    "time_course": lambda r, s, **k: figures.time_course(r[ODD_NAME], onsets={"$x$": 0, "b": 0.5}, **k),
    "time_course of a group": lambda r, s, **k: figures.time_course(r["group"], **k),
    "time_course of a sweep": lambda r, s, **k: figures.time_course(r["sweep"], **k),
    "time_course of pairs": lambda r, s, **k: figures.time_course(r["pairs"], **k),
    "time_course of RSA": lambda r, s, **k: figures.time_course(r["rsa"], **k),
    "generalization": lambda r, s, **k: figures.generalization(r[ODD_NAME], onsets=[0], **k),
    "generalization across": lambda r, s, **k: figures.generalization(r["cross"], **k),
    "difference": lambda r, s, **k: figures.difference(contrast(), **k),
    "bayes_factors": lambda r, s, **k: figures.bayes_factors({"$x$": contrast()}, **k),
    "covariate": lambda r, s, **k: figures.covariate(contrast(covariate="age"), **k),
    "time_frequency": lambda r, s, **k: figures.time_frequency(
        r["group"].expand_dims(frequency=[4.0, 8.0]), **k
    ),
    "subject_folds": lambda r, s, **k: figures.subject_folds(r[ODD_NAME], **k),
    "patterns": lambda r, s, **k: figures.patterns(r[ODD_NAME], **k),
    "patterns of a class": lambda r, s, **k: figures.patterns(r[ODD_NAME], [0, 0.3, 0.6], label="$x$", **k),
    "evoked": lambda r, s, **k: figures.evoked(s, where={"stimulus": "s01"}, trials=[1, 4], **k),
    "cortex": lambda r, s, **k: figures.cortex(r["verb regions"], LABELS, time=0.3, **k),
    "cortex overlaid": lambda r, s, **k: figures.cortex(regions(r), LABELS, time=[0, 1], threshold=0.9, **k),
    "scalp": lambda r, s, **k: figures.scalp(r["searchlight"], [0.1, 0.3], **k),
    "scalp of an encoding": lambda r, s, **k: figures.scalp(r["encoding"], **k),
    "unique_shares": lambda r, s, **k: figures.unique_shares(r["encoding"], **k),
    "source_map": lambda r, s, **k: figures.source_map(on_sources(r["searchlight"]), **k),
    "region_map": lambda r, s, **k: figures.region_map(r["verb regions"], **k),
    "region_map of a sweep": lambda r, s, **k: figures.region_map(r["sweep"], **k),
    "sweep": lambda r, s, **k: figures.sweep(r["sweep"], **k),
    "sweep of run times": lambda r, s, **k: figures.sweep(r["sweep"], "seconds", **k),
    "confusion": lambda r, s, **k: figures.confusion(r[ODD_NAME], **k),
    "regression": lambda r, s, **k: figures.regression(r["rsa"], **k),
    "rdm": lambda r, s, **k: figures.rdm(r["rsa"], **k),
    "rdm of pairs": lambda r, s, **k: figures.rdm(r["pairs"], **k),
    "states": lambda r, s, **k: figures.states(one(r["states"]), **k),
    "transitions": lambda r, s, **k: figures.transitions(one(r["states"]), **k),
    "connectivity": lambda r, s, **k: figures.connectivity(one(r["states"]), **k),
}


def test_every_figure_is_drawn_here():
    assert set(figures.__all__) <= set(DRAWINGS)


@pytest.mark.filterwarnings("error", "ignore:Consolidated metadata")  # catch_warnings races between threads
@pytest.mark.parametrize("name", DRAWINGS)
def test_no_label_is_clipped_or_overlaps(name, results, study):
    assert_legible(DRAWINGS[name](results, study).figure)


def test_the_legibility_check_can_fail():
    for second, message in (((0.5, 0.5), "overlaps"), ((0.99, 0.1), "clipped")):
        figure = Figure()
        figure.text(0.5, 0.5, "first")
        figure.text(*second, "second")
        with pytest.raises(AssertionError, match=message):
            assert_legible(figure)


@pytest.mark.parametrize("name", figures.__all__)
def test_draws_on_given_axes_and_opens_no_figure(name, results, study):
    figure = Figure()
    assert DRAWINGS[name](results, study, ax=figure.add_subplot()).figure is figure
    assert any(ax.has_data() for ax in figure.axes) and not plt.get_fignums()


def test_labels_appear_as_typed(results):
    with plt.rc_context({"svg.fonttype": "none"}):
        figures.confusion(results[ODD_NAME]).figure.savefig(svg := io.StringIO(), format="svg")
    for label in ("&lt;b&gt;", "$x$", "../a"):
        assert f">{label}</text>" in svg.getvalue()


def bars(ax):
    """The times that the bars below a time course cover."""
    found = [line.get_xydata() for line in ax.lines if line.get_gid() == "significant"]
    return [np.round(points[np.isfinite(points[:, 1]), 0].reshape(-1, 2).mean(1), 6) for points in found]


def test_time_course_is_the_diagonal_with_its_null_and_spans(results):
    result = results[ODD_NAME].isel(metric=0)
    ax = figures.time_course(result)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.diag(result.score))
    np.testing.assert_allclose(bars(ax), [result.time[np.diag(result.significant)]])
    assert SPAN[0] <= bars(ax)[0].min() < bars(ax)[0].max() <= SPAN[1]
    band = np.quantile(np.diagonal(result.null, 0, 1, 2), [0.025, 0.975], axis=0)
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == set(band.ravel())


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


@pytest.mark.parametrize(("band", "widths"), [("sem", 1), ("ci", 4.302653)])
def test_two_conditions_have_their_bands_subjects_and_colours(results, band, widths):
    sides = {metric: results["group"].sel(metric=metric) for metric in ("accuracy", "auc")}
    ax = figures.time_course(sides, band=band, colours={"auc": "teal"})
    assert [line.get_color() for line in drawn(ax, "subject")] == ["#0072B2"] * 3 + ["teal"] * 3
    for shade, side in zip(drawn(ax, "band"), sides.values(), strict=True):
        reach = widths * side.score.std("subject", ddof=1) / np.sqrt(3)
        ends = np.clip([side.group_score - reach, side.group_score + reach], 0, 1)
        corners = shade.get_paths()[0].vertices
        at_times = [corners[corners[:, 0] == time, 1] for time in side.time.values]
        np.testing.assert_allclose([[y.min(), y.max()] for y in at_times], ends.T, atol=1e-5)
    assert not drawn(figures.time_course(sides, band=None), "band")


def test_a_contrasts_figures_show_its_numbers():
    found, ageing = contrast(), contrast(covariate="age")
    ax, table = figures.difference(found), md.clusters(found).query("significant")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), found.difference)
    spans = [(patch.get_x(), patch.get_x() + patch.get_width()) for patch in drawn(ax, "cluster")]
    np.testing.assert_allclose(sorted(spans), sorted(zip(table.start - 0.01, table.stop + 0.01, strict=True)))
    assert len(spans) == 2 and {text.get_text().strip() for text in ax.texts} == {
        f"p = {p:g}" for p in table.p
    }
    np.testing.assert_allclose(figures.bayes_factors(found).lines[0].get_ydata(), found.bayes_factor)
    points = figures.covariate(ageing, time=0.2).collections[0].get_offsets()
    np.testing.assert_allclose(points.T, [ageing.covariate, ageing.subject_difference.sel(time=0.2)])
    plt.close("all")


def test_a_colour_bar_ends_where_the_metric_does(results):
    result = results[ODD_NAME].assign(chance=0 * results[ODD_NAME].chance + 0.25)
    for image in (figures.generalization(result).images[0], figures.region_map(result).images[0]):
        assert image.get_clim() == pytest.approx((0, 1))
        assert min(image.to_rgba(0.25)) > 0.95


def test_the_pattern_of_two_classes_keeps_its_sign(results):
    two = results[ODD_NAME].isel(label=[0, 1])
    default, second = (
        figures.patterns(two, 0.3, label=label).axes[1] for label in (None, two.label[1].item())
    )
    assert default.images[0].get_clim()[0] < 0
    np.testing.assert_array_equal(default.images[0].get_array(), second.images[0].get_array())


def test_the_cortex_colours_only_what_is_significant(results):
    tested, never = results["verb regions"], results["verb regions"].significant & False
    labels = [mne.Label(np.arange(10_242), hemi="lh", name="superiortemporal-lh")]
    assert reddest(figures.cortex(tested, labels, time=[0, 1]).axes[0]) is not None
    assert reddest(figures.cortex(tested.assign(significant=never), labels, time=[0, 1]).axes[0]) is None


def test_a_selection_of_subjects_never_borrows_the_groups_test(results):
    group = results["group"].sel(metric="auc")
    np.testing.assert_allclose(bars(figures.time_course(group)), [group.time[group.group_significant]])
    some = figures.time_course(group.sel(subject=["01", "02"]))
    np.testing.assert_allclose(some.lines[0].get_ydata(), group.score[:2].mean("subject"))
    assert not bars(some)
    own = group.sel(subject="03")
    np.testing.assert_allclose(bars(figures.time_course(own)), [own.time[own.significant]])


def test_a_partial_rsa_has_its_groups_spans_but_no_null(study):
    keys = {"models": {"verb": "verb", "voice": "voice"}, "subjects": "separate", "noise_ceiling": False}
    result = md.rsa(study, **keys, partial=True, permutations=39, correction="max")
    ax = figures.time_course(result, ax=Figure().add_subplot())
    for spans, significant in zip(bars(ax), result.group_significant, strict=True):
        np.testing.assert_allclose(spans, result.time[significant])
    assert [shade.get_gid() for shade in ax.collections] == ["band", "band"]


def test_each_combination_of_a_sweep_is_drawn_on_its_own_times(results):
    ax = figures.time_course(results["sweep"])
    lines = [line for line in ax.lines if line.get_zorder() == 3]
    for line, spans, part in zip(lines, bars(ax), results.combinations("sweep"), strict=True):
        prefix = "group_" * ("subject" in part.dims)
        np.testing.assert_allclose(line.get_xydata().T, [part.time, part[f"{prefix}score"][0]], atol=1e-6)
        np.testing.assert_allclose(spans, part.time[part[f"{prefix}significant"][0]])


def test_long_row_names_keep_their_values_whole(results):
    regions = results["sweep"].drop_vars("null").expand_dims(roi=["caudalanteriorcingulate-lh"])
    ax = figures.region_map(regions)
    assert ax.get_yticklabels()[1].get_text() == "0.1, concatenate, caudalanteriorcingulate-lh"
    assert ax.get_title("left") == "Rows: window.width, subjects, roi"
    assert_legible(ax.figure)


def test_a_selected_combination_has_its_confusions(results):
    for part in results.combinations("sweep"):
        chosen = results["sweep"].sel(part.attrs["combination"])
        shown, alone = (figures.confusion(own).images[0].get_array() for own in (chosen, part))
        np.testing.assert_allclose(shown.filled(np.nan), alone, atol=1e-4)


def test_sweep_shows_each_combinations_peak(results):
    marked = [line.get_xdata() for line in figures.sweep(results["sweep"]).lines if line.get_marker() in "os"]
    peaks = [md.peaks(part).peak.item() for part in results.combinations("sweep")]
    np.testing.assert_allclose(np.sort(np.concatenate(marked)), np.sort(peaks), atol=1e-6)


def test_generalization_is_centred_on_chance_with_training_time_upwards():
    score = np.full((3, 4), 0.25)
    score[0, 3] = 0.9
    dims = "time", "test_time"
    variables = {
        "score": (dims, score),
        "chance": (dims, 0 * score + 0.25),
        "significant": (dims, score > 0.5),
    }
    ax = figures.generalization(xr.Dataset(variables, {"time": [0.0, 1, 2], "test_time": [0.0, 1, 2, 3]}))
    assert ax.images[0].norm(0.25) == pytest.approx(0.5)
    np.testing.assert_array_equal(ax.images[0].get_array(), score)
    outline = ax.lines[0].get_xydata()
    assert (np.nanmin(outline, 0).tolist(), np.nanmax(outline, 0).tolist()) == ([2.5, -0.5], [3.5, 0.5])
    plt.close(ax.figure)


def test_subject_folds_are_the_share_above_chance(results):
    result = results[ODD_NAME].isel(metric=0)
    expected = 100 * (result.subject_fold_score.values > np.diag(result.chance)).mean(0)
    np.testing.assert_allclose(figures.subject_folds(result).lines[0].get_ydata(), expected)


def test_the_planted_pattern_lies_on_the_left(results):
    for ax in figures.patterns(results[ODD_NAME], 0.3).axes:
        image = ax.images[0].get_array()
        left, right = np.array_split(image, 2, axis=1)
        assert np.nanmean(left) > 1.5 * np.nanmean(right)


@pytest.mark.parametrize("label", [None, "$x$"])
def test_a_sensor_map_stays_within_its_colour_scale(results, label):
    for ax in figures.patterns(results[ODD_NAME], 0.3, label=label).axes:
        shares = ax.images[0].norm(np.ma.masked_invalid(ax.images[0].get_array()))
        assert shares.min() >= -1e-6 and shares.max() <= 1 + 1e-6


def test_few_sensors_are_not_spread_over_the_head(results):
    for ax in figures.patterns(results[ODD_NAME].isel(channel=slice(None, None, 7)), 0.3).axes:
        assert not ax.images and len(ax.collections[-1].get_offsets()) >= 3


def test_rdm_matches_pairs_by_label(results):
    ax = figures.rdm(results["rsa"], model="<b>")
    passive = np.array([label.get_text() > "s16" for label in ax.get_xticklabels()])
    expected = np.where(np.eye(32), np.nan, passive[:, None] != passive)
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), expected)


def test_evoked_is_the_mean_of_the_first_trials(study):
    subject = study.subjects["02"]
    where = {"subject": "02", "verb": ODD[1]}
    ax = figures.evoked(study, where=where, trials=[3], channels="mag", times=[0, 1]).axes[0]
    trials = subject.recording.read()[subject.trials.verb == ODD[1]][:3]
    expected = 1e15 * trials.mean(0)[subject.channels["type"] == "mag", 2:13]
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], expected, atol=1e-3)
    assert ax.get_ylabel() == "mag (fT)"
    plt.close(ax.figure)


def reddest(ax):
    """Where a view is most red, from 0 at its left to 1 at its right; None if it is all grey."""
    mesh = ax.collections[0]
    red = mesh.get_facecolors()[:, 0] - mesh.get_facecolors()[:, 2] > 0.1
    x = np.array([path.vertices[0, 0] for path in mesh.get_paths()])
    return (x[red].mean() - x.min()) / np.ptp(x) if red.any() else None


def test_cortex_puts_regions_where_freesurfer_does(results, real_data):
    result = results["verb regions"].sel(roi=["superiortemporal-lh"]).assign_coords(roi=["parsorbitalis-lh"])
    figure = figures.cortex(result, real_data / "source_space" / "fsaverage5", time=SPAN, threshold=0.9)
    left, right, _, right_medial = map(reddest, figure.axes[:4])
    assert left < 0.2 and right is None and right_medial is None


def test_cortex_reads_a_subjects_own_surfaces(real_data, tmp_path, monkeypatch):
    folder = shutil.copytree(real_data / "source_space" / "fsaverage5", tmp_path / "someone")
    monkeypatch.setattr(surfaces, "_TEMPLATES", ())
    own = nibabel.freesurfer.read_geometry(folder / "surf" / "rh.inflated")[0]
    np.testing.assert_array_equal(surfaces.hemisphere(folder, "aparc", "rh").points, own)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda r: figures.generalization(r["group"]), "generalize: true"),
        (lambda r: figures.patterns(r["group"]), "patterns: true"),
        (lambda r: figures.patterns(r[ODD_NAME], label="b"), "Unknown label"),
        (lambda r: figures.confusion(r["verb regions"]), r"result.sel\(\{'roi'"),
        (lambda r: figures.confusion(r["group"], time=300), "No window lies at 300"),
        (lambda r: figures.time_course(r["cross"]), "Training and test times differ"),
        (lambda r: figures.time_course(r["states"]), "runs over time"),
        (lambda r: figures.time_course(r["group"].score), "Give a result"),
        (lambda r: figures.sweep(r["group"]), "nothing to compare"),
        (lambda r: figures.cortex(regions(r), LABELS), "needs a `threshold`"),
        (lambda r: figures.cortex(r["verb regions"], "nowhere"), "FreeSurfer subject's folder"),
        (lambda r: figures.cortex(r["verb regions"], []), "none of the ROIs"),
    ],
)
def test_what_cannot_be_drawn_is_refused(draw, message, results):
    with pytest.raises(md.InputError, match=message):
        draw(results)
    assert not plt.get_fignums()

"""`regression` and `intervals`: against rsatoolbox, on noise, and on planted geometries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rsatoolbox.inference import crossval, eval_bootstrap_pattern, eval_dual_bootstrap
from rsatoolbox.model import ModelFixed, ModelWeighted
from rsatoolbox.model.fitter import fit_regress
from rsatoolbox.rdm import RDMs
from scipy.spatial.distance import pdist
from scipy.stats import t

import megdask as md
from megdask.analyses.rsa.intervals import draw_resamples
from megdask.numerics.resampling import shuffles
from megdask.numerics.rsa.bootstrap import resampled_scores, standard_error
from megdask.numerics.rsa.compare import compare
from tests.analyses.rsa.designs import SENTENCE_MODELS, recorded, rsa, square
from tests.noise import TESTS, assert_holds_level
from tests.references import rsa as slow

KEYS = {"models": SENTENCE_MODELS, "noise_ceiling": False}


def toolbox_regression(rdm, models, folds):
    data, model = RDMs(rdm[None]), ModelWeighted("all", models)
    train, test = (
        [(data.subset_pattern("index", side), side) for side in sides]
        for sides in zip(*(map(np.flatnonzero, (folds != at, folds == at)) for at in set(folds)), strict=True)
    )
    held_out = crossval(model, data, train, test, method="corr", fitter=fit_regress, calc_noise_ceil=False)
    return fit_regress(model, data, "corr", normalize=False), held_out.evaluations.mean()


@pytest.mark.parametrize("subjects", ["average", "separate"])
def test_regression_equals_rsatoolbox(sentences, subjects):
    result = rsa(sentences, **KEYS, regression=True, subjects=subjects, times=[0.5, 0.5], permutations=2)
    found = result.isel(time=0, subject=1)
    rdm, models, folds = (
        found["rdm" if subjects == "separate" else "mean_rdm"].values,
        found.model_rdm.values,
        found.fold.values,
    )
    weights, score = toolbox_regression(rdm, models, folds)
    assert_allclose(found.weight, weights, rtol=1e-5)
    assert_allclose(found.standard_weight, weights * models.std(1), rtol=1e-5)
    assert_allclose(found.regression, score, atol=1e-6)
    order = shuffles(np.zeros(32, int), (0, 3), range(2))[1]
    permuted = np.array([slow.permuted(model, order) for model in models])
    assert_allclose(found.regression_null[1], toolbox_regression(rdm, permuted, folds)[1], atol=1e-6)


def test_a_model_that_is_constant_within_a_fold_adds_nothing_there():
    rng, names = np.random.default_rng(0), list("abcdefgh")
    models = {"first": square(pdist(np.eye(8)[:, :1]), names)}
    result = md.compare_rdms(square(pdist(rng.normal(size=(8, 3))), names), models=models, regression=True)
    assert result.regression == 0 and result.weight != 0


def test_regression_on_noise_and_on_two_planted_models(tmp_path, geometries):
    keys = KEYS | {"regression": True, "permutations": 99, "distance": "euclidean"}
    noise = rsa(recorded(tmp_path, 1, correlated=True), **keys)
    assert_holds_level(noise.regression_p, "regression")
    assert abs(noise.regression.mean()) < 0.02
    planted = ["syntax", "hierarchical"]
    points = 0.4 * np.hstack([slow.points_of(geometries.sel(model=name)) for name in planted])
    result = rsa(recorded(tmp_path, 1, points, samples=TESTS // 4, correlated=True, seed=1), **keys)
    power, weights = (result.regression_p <= 0.05).mean().item(), result.standard_weight.mean("time")
    print(f"regression: power {power:.1%}, weights {weights.values.round(2)}")
    assert power > 0.8 and weights.sel(model=planted).min() > 3 * abs(weights.drop_sel(model=planted)).max()


@pytest.mark.parametrize(
    ("method", "subjects"), [("spearman", 5), ("pearson", 5), ("tau_a", 3), ("rho_a", 1)]
)
@pytest.mark.filterwarnings("ignore:Noise ceiling for tau")
def test_intervals_equal_rsatoolbox_on_the_same_resamples(monkeypatch, method, subjects):
    rng, names = np.random.default_rng(0), list("abcdefghij")
    points = rng.normal(size=(10, 3))
    rdms = np.array([pdist(points + rng.normal(size=points.shape)) for _ in range(subjects)])
    model, given = pdist(points).round(1), {str(name): square(rdm, names) for name, rdm in enumerate(rdms)}
    keys = {
        "subjects": "separate",
        "noise_ceiling": False,
        "intervals": True,
        "resamples": 20,
        "compare": method,
    }
    found = md.compare_rdms(given, models={"m": square(model, names)}, **keys)
    draws = (
        draw
        for both in zip(*draw_resamples(0, 20, subjects, 10), strict=True)
        for draw in both[subjects == 1 :]
    )
    monkeypatch.setattr(np.random, "randint", lambda *_, **__: next(draws))
    evaluate = eval_dual_bootstrap if subjects > 1 else eval_bootstrap_pattern
    expected = evaluate(ModelFixed("m", model), RDMs(rdms), method=slow.TOOLBOX_NAMES[method], N=20)
    error = expected.get_sem() if subjects > 1 else np.sqrt(10 / 9 * expected.evaluations.var(ddof=1))
    assert_allclose(found.group_standard_error, error, rtol=1e-5)
    reach = np.ptp(expected.get_ci(0.95)) / expected.get_sem() * error
    assert_allclose(
        [found.group_low, found.group_high],
        np.clip(found.group_score.values + np.outer([-0.5, 0.5], reach), -1, 1),
        atol=1e-5,
    )


def test_the_interval_of_the_mean_rdm_resamples_that_mean(sentences):
    result = rsa(sentences, **KEYS, intervals=True, resamples=20, times=[0.5, 0.5]).isel(time=0, model=1)
    model, rdms, scores = RDMs(result.model_rdm.values), RDMs(result.rdm.values), []
    for subjects, stimuli in zip(*draw_resamples(0, 20, 2, 32), strict=True):
        scores.append([])
        for who, what in [(subjects, stimuli), (subjects, range(32)), (range(2), stimuli)]:
            mean = (
                rdms.subsample("index", list(who))
                .subsample_pattern("index", list(what))
                .get_vectors()
                .mean(0)
            )
            drawn = model.subsample_pattern("index", list(what)).get_vectors()[0]
            scores[-1].append(slow.similarity(mean[np.isfinite(mean)], drawn[np.isfinite(mean)]))
    assert_allclose(result.standard_error, standard_error(np.array(scores), 2, 32), rtol=1e-5)
    assert result.low < result.score < result.high


def spearman(rdms, models):
    return compare(models, rdms.reshape(-1, rdms.shape[-1]), "spearman").reshape(-1, *rdms.shape[:-1])


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("size", [0, 0.5])
def test_coverage_over_new_subjects_and_stimuli(average, size):
    """Each study draws 8 subjects of unequal signal, and 16 stimuli with features that the model lacks."""
    rng, scores, errors = np.random.default_rng(0), [], []
    for study in range(TESTS if TESTS > 400 else 60):
        features = rng.normal(size=(16, 4))
        signal = size * rng.gamma(4, 0.25, (8, 1, 1)) * features @ rng.normal(size=(8, 4, 20))
        rdms = np.array([pdist(patterns) for patterns in signal + rng.normal(size=(8, 16, 20))])[:, None]
        model = pdist(features[:, :2])[None]
        resampled = resampled_scores(rdms, model, *draw_resamples(study, 60, 8, 16), spearman, average)
        scores.append(spearman(rdms.mean(0) if average else rdms, model).mean())
        errors.append(standard_error(resampled, 8, 16).item())
    reach = np.array(errors) * t.ppf(0.975, 7)
    missed, above = abs(scores - np.mean(scores)) > reach, np.mean(scores > reach)
    assert_holds_level(np.where(missed, 0, 1), f"misses, average {average}, size {size}", at_least=0)
    print(f"above 0: {above:.1%}; error over true spread: {np.mean(errors) / np.std(scores):.2f}")
    assert np.mean(errors) < 2.5 * np.std(scores) and (above > 0.3 if size else above <= 0.025)


@pytest.mark.parametrize(("subjects", "prefix"), [("average", ""), ("separate", "group_")])
def test_peaks_figures_and_the_report(sentences, tmp_path, subjects, prefix):
    keys = {"regression": True, "intervals": True, "resamples": 20, "permutations": 19, "subjects": subjects}
    output = tmp_path / "results.zarr"
    result = md.rsa(sentences, **KEYS, **keys, times=[0.3, 0.6], output=output)
    peaks = md.peaks(result).set_index("model")
    held_out = result["regression_group_score" if prefix else "regression"]
    assert peaks.loc["regression", "peak"] == pytest.approx(held_out.max().item())
    at_peak = result.sel(model="syntax", time=peaks.loc["syntax", "time"])
    assert_allclose(
        peaks.loc["syntax", ["low", "high"]].tolist(), [at_peak[f"{prefix}low"], at_peak[f"{prefix}high"]]
    )
    band = next(
        c for c in md.figures.time_course(result.sel(model="syntax")).collections if c.get_gid() == "band"
    )
    assert band.get_paths()[0].vertices[:, 1].min() == pytest.approx(
        result[f"{prefix}low"].sel(model="syntax").min()
    )
    assert_allclose(md.figures.regression(result).lines[0].get_ydata(), held_out, atol=1e-6)
    if prefix:
        page = md.report(output, tmp_path / "report.html").read_text()
        assert all(words in page for words in ("held-out stimuli", "bootstrap", "weight in the regression"))
    else:
        with pytest.raises(md.InputError, match="all subjects together"):
            md.figures.regression(result.sel(subject=["01"]), weights=True)

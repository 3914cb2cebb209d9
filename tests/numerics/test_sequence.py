import itertools

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import logsumexp, softmax
from sklearn.naive_bayes import GaussianNB

from megdask.numerics.sequence import draws
from megdask.numerics.sequence.cgp import fit_cgp
from megdask.numerics.sequence.chain import Chain, forward, log_likelihood, sample_states, viterbi
from megdask.numerics.sequence.emissions import PRIOR_WORDS, RUN, fitted_density, held_out_density
from megdask.numerics.sequence.features import fit_scaling, unit_channels, xcorr
from megdask.numerics.sequence.scores import class_credit, cluster_accuracy, cluster_sentences, mean_rank
from megdask.numerics.sequence.supervised import decode_held_out
from megdask.numerics.sequence.unsupervised import fit_hmm, fit_mixture, gibbs_sweeps, principal_components
from tests.references import sequence as slow

SEEDS = st.integers(0, 10_000)


def words(rng, states, features, strength=1.0):
    means = strength * rng.standard_normal((states.max() + 1, features))
    x = means[states.ravel()] + rng.standard_normal((states.size, features))
    return (x - x.mean(axis=0)).astype(np.float32)


def random_chain(rng, n_states):
    transition = rng.dirichlet(np.ones(n_states), n_states) * (rng.random((n_states, n_states)) > 0.3)
    transition[:, 0] += 0.01
    return Chain(rng.dirichlet(np.ones(n_states)), transition / transition.sum(axis=1, keepdims=True))


@given(SEEDS, st.integers(6, 23), st.sampled_from([1, 7, RUN, RUN + 1, 2 * RUN + 77]))
def test_densities_equal_scipys(seed, count, features):
    states = np.arange(count) % 3
    x = words(np.random.default_rng(seed), states, features)
    found = fitted_density(x, np.eye(4)[states], 0.1)
    np.testing.assert_allclose(
        found[:, :3], slow.density(x, *slow.gaussians(x, states, 3, 0.1)), rtol=2e-5, atol=1e-5
    )
    assert np.isneginf(found[:, 3]).all()


@given(SEEDS, st.integers(1, 5), st.integers(2, 4))
def test_forward_and_viterbi_equal_enumeration(seed, length, n_states):
    rng = np.random.default_rng(seed)
    chain, density = random_chain(rng, n_states), rng.standard_normal((3, length, n_states)) * 3 - 2e5
    likelihoods, best = log_likelihood(forward(density, chain)), viterbi(density, chain)
    for sentence in range(3):
        paths, joint = slow.every_path(density[sentence], *chain)
        assert likelihoods[sentence] == pytest.approx(logsumexp(joint), abs=1e-7)
        assert best[sentence].tolist() == paths[joint.argmax()].tolist()


@given(SEEDS)
def test_forward_and_viterbi_equal_hmmlearns(seed):
    rng, states = np.random.default_rng(seed), np.arange(30) % 3
    x, chain, peer = words(rng, states, 4, 0.5), random_chain(rng, 3), GaussianHMM(3, "diag")
    peer.startprob_, peer.transmat_ = chain
    peer.means_, peer.covars_ = slow.gaussians(x, states, 3, 0.1)
    density = fitted_density(x, np.eye(3)[states], 0.1).reshape(6, 5, 3)
    assert log_likelihood(forward(density, chain)).sum() == pytest.approx(peer.score(x, [5] * 6), rel=1e-6)
    assert viterbi(density, chain).ravel().tolist() == peer.predict(x, [5] * 6).tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("features", "steps"), [(3, 1), (3, 12), (20, 5), (700, 1)])
def test_em_equals_scikit_learns_from_the_same_start(features, steps):
    rng = np.random.default_rng(features)
    x, start = words(rng, np.arange(200) % 3, features, 0.7), rng.integers(0, 3, (40, 5))
    ours = fit_mixture(x, start, 3, 0.1, steps + 1)
    peer = slow.mixture_from(x.astype(float), start, 3, 0.1, tol=0, max_iter=steps).fit(x.astype(float))
    assert ours.log_likelihood == pytest.approx(200 * peer.score(x.astype(float)), rel=1e-6)
    np.testing.assert_allclose(ours.chain.initial, peer.weights_, atol=1e-5)
    assert ours.states.ravel().tolist() == peer.predict(x.astype(float)).tolist()


def test_drawn_states_follow_their_posterior():
    rng = np.random.default_rng(0)
    chain, density = random_chain(rng, 3), rng.standard_normal((3, 3))
    drawn, _ = sample_states(forward(np.tile(density, (40_000, 1, 1)), chain), chain, rng)
    frequencies = np.bincount(drawn @ [9, 3, 1], minlength=27) / len(drawn)
    np.testing.assert_allclose(frequencies, softmax(slow.every_path(density, *chain)[1]), atol=0.007)


def test_gibbs_frequencies_match_the_exact_posterior():
    x = np.array([[-1.9, -0.9], [1.2, 1.7], [-1.3, -1.1], [2.0, 0.3]], np.float32)
    every = np.array(list(itertools.product(range(2), repeat=4)))
    exact = softmax([slow.log_evidence(x, states.reshape(2, 2), 2, 0.3, PRIOR_WORDS) for states in every])
    sweeps = gibbs_sweeps(x, x.var(axis=0), np.zeros((2, 2), int), 2, 0.3, np.random.default_rng(0))
    visits = [sweep.states.ravel() @ [8, 4, 2, 1] for sweep in itertools.islice(sweeps, 20_000)]
    frequencies = np.bincount(visits, minlength=16) / len(visits)
    assert np.ptp(exact) > 0.1
    # Swapping the two states changes nothing, and the sampler does so only rarely.
    np.testing.assert_allclose(frequencies + frequencies[::-1], 2 * exact, atol=0.015)


@pytest.mark.parametrize("shape", [None, 1.0, 1.5, 7.5, 900.0])
def test_draws_have_their_distributions(shape):
    out, rng = np.empty(200_000, np.float32), np.random.default_rng(0)
    draws.fill_normal(out, rng) if shape is None else draws.fill_gamma(out, shape, rng)
    assert stats.kstest(out, (stats.norm() if shape is None else stats.gamma(shape)).cdf).pvalue > 0.001
    assert abs(np.corrcoef(out[1:], out[:-1])[0, 1]) < 0.01


def test_the_sampler_learns_a_chain_from_a_random_start():
    rng = np.random.default_rng(0)
    states = (np.arange(6) + rng.integers(0, 2, (60, 1))) % 2
    x, start = words(rng, states, 2, 1.0), rng.integers(0, 2, states.shape)
    fits = fit_hmm(x, x.var(axis=0), start, 2, 0.1, 100, rng), fit_mixture(x, start, 2, 0.1, 100)
    hmm, mixture = (max(np.mean(fit.states == states), np.mean(fit.states != states)) for fit in fits)
    assert hmm > 0.9 > mixture
    assert fits[0].chain.transition.diagonal().max() < 0.1


def test_an_empty_state_and_the_papers_features_do_no_harm():
    rng, states = np.random.default_rng(0), np.arange(20).reshape(4, 5) % 2
    x = words(rng, states, 170_136, 0.3)
    for fit in fit_mixture(x, states, 3, 0.1, 50), fit_hmm(x, x.var(axis=0), states, 3, 0.1, 50, rng):
        assert np.array_equal(fit.states, states)
        assert np.isfinite([fit.log_likelihood, *fit.trace]).all()
        assert len(fit.trace) < 5
        np.testing.assert_allclose(fit.chain.transition.sum(axis=1), 1)


@pytest.mark.parametrize("features", [4, 5000])
def test_principal_components_equal_the_svds(features):
    x = words(np.random.default_rng(0), np.arange(30) % 4, features)
    u, s, _ = np.linalg.svd(x.astype(float), full_matrices=False)
    np.testing.assert_allclose(abs(principal_components(x, 3)), abs(u * s)[:, :3], atol=1e-5)


@given(SEEDS, st.booleans(), st.sampled_from([2, 600]))
def test_held_out_states_equal_refitting(seed, hmm, features):
    rng = np.random.default_rng(seed)
    states = np.array([[0, 1, 2, 0], [0, 1, 3, 2]])[np.arange(10) % 2]
    train = words(rng, states, features, 0.3)
    test = train + rng.standard_normal(train.shape, np.float32)
    expected = slow.held_out_states(train.reshape(10, 4, -1), test.reshape(10, 4, -1), states, 0.1, hmm)
    assert np.array_equal(decode_held_out(train, test, states, 0.1, hmm), expected)


def test_the_supervised_mixture_is_gaussian_naive_bayes():
    states = np.arange(36).reshape(12, 3) % 4
    x = words(np.random.default_rng(0), states, 5)
    rest = x[3:].astype(float)
    peer = GaussianNB(priors=[0.25] * 4, var_smoothing=0.1 / rest.var(axis=0).max()).fit(
        rest, states[1:].ravel()
    )
    found = held_out_density(x, x, np.eye(4)[states], 0.1)[0]
    np.testing.assert_allclose(softmax(found, axis=1), peer.predict_proba(x[:3]), atol=1e-5)


@pytest.mark.parametrize(("hmm", "position"), [(True, None), (False, None), (False, 1)])
def test_a_sentences_own_states_and_training_words_never_reach_its_decoding(hmm, position):
    rng, states = np.random.default_rng(0), np.array([[0, 1, 2], [0, 2, 1]])[np.arange(8) % 2]
    test = words(rng, states, 30, 0.2)
    expected = decode_held_out(test, test, states, 0.1, hmm, position)[0]
    for own in itertools.product(range(4), repeat=3):
        train = np.vstack([rng.standard_normal((3, 30), np.float32), test[3:]])
        decoded = decode_held_out(train, test, np.vstack([own, states[1:]]), 0.1, hmm, position)
        assert decoded[0].tolist() == expected.tolist()


def test_tied_classes_share_the_credit_and_a_sentence_is_not_its_own_neighbour():
    states, classes = np.array([[0, 0], [0, 0], [0, 0], [1, 1], [2, 2]]), np.array([0, 0, 0, 1, 1])
    decoded = np.array([[0, 0], [0, 1], [1, 1], [2, 2], [2, 2]])
    assert class_credit(decoded, states, classes).tolist() == [1, 0.5, 0, 1, 0.5]


def test_clusters_are_matched_to_classes_and_ignore_the_order_of_sentences():
    rng, classes = np.random.default_rng(0), np.arange(30) // 10
    states = np.where(rng.random((30, 8)) < 0.8, classes[:, None], 3)
    assert cluster_accuracy(cluster_sentences(states, 3, 0), np.array([classes, 2 - classes])).tolist() == [
        1,
        1,
    ]
    assert cluster_accuracy(cluster_sentences(0 * states, 3, 0), classes[None]) == pytest.approx(1 / 3)
    noise, order = rng.integers(0, 2, (30, 3)), rng.permutation(30)
    assert np.array_equal(cluster_sentences(noise, 2, 0)[order], cluster_sentences(noise[order], 2, 0))


@given(SEEDS)
def test_the_mean_rank_equals_counting(seed):
    states, partners = np.random.default_rng(seed).integers(0, 3, (8, 4)), np.arange(8) ^ 1
    counts, ranks = np.array([np.bincount(row, minlength=3) for row in states]), []
    for sentence, partner in enumerate(partners):
        distances = np.linalg.norm(counts - counts[sentence], axis=1)
        others = np.delete(distances, [sentence, partner])
        ranks.append(1 + np.sum(others < distances[partner]) + np.sum(others == distances[partner]) / 2)
    assert mean_rank(states, partners) == pytest.approx(np.mean(ranks))


@given(SEEDS, st.sampled_from([1, 1e-13, 1e9]))
def test_xcorr_equals_numpys(seed, unit):
    y = (unit * (3 + np.random.default_rng(seed).standard_normal((6, 40)))).astype(np.float32)
    y[5] = y[5, 0]
    found = xcorr(y)
    np.testing.assert_allclose(found[:5, :5], np.corrcoef(y[:5].astype(float)), atol=1e-6)
    assert found[5].tolist() == [0, 0, 0, 0, 0, 1]


def test_scaling_drops_constant_features_and_evens_out_channels():
    block = np.random.default_rng(0).standard_normal((20, 3, 4)) * [[1e-13], [1e-5], [0]] + 1e-13
    scaling = fit_scaling(block.astype(np.float32), by_channel=True)
    scaled = np.array([scaling.apply(word) for word in block]).reshape(20, 2, 4)
    np.testing.assert_allclose(scaled.var(axis=0).mean(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=1e-6)


@given(SEEDS, st.integers(1, 20), st.integers(4, 60), st.floats(0.05, 1), st.booleans())
def test_cgp_never_increases_its_objective(seed, channels, length, sparsity, smooth):
    y = np.random.default_rng(seed).standard_normal((channels, length))
    y = unit_channels(y.cumsum(axis=1) if smooth else y)
    graph = fit_cgp(y, sparsity)
    assert (np.diff(graph.objectives) <= 0).all()
    expected = slow.cgp_objective(y, graph.adjacency, graph.coefficients, sparsity)
    assert graph.objectives[-1] == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_scipy_cannot_improve_on_a_converged_cgp():
    rng = np.random.default_rng(0)
    y = unit_channels(rng.standard_normal((5, 5)) @ rng.standard_normal((5, 80)).cumsum(axis=1))
    graph = fit_cgp(y, 0.1)

    def objective(p):  # A is the difference of two positive parts, which makes the penalty smooth.
        return slow.cgp_objective(y, (p[:25] - p[25:50]).reshape(5, 5), p[50:], 0) + 0.1 * p[:50].sum()

    a = graph.adjacency.ravel()
    start = np.r_[a.clip(0), (-a).clip(0), graph.coefficients]
    best = optimize.minimize(objective, start, bounds=[(0, None)] * 50 + [(-1, 1)] * 3, tol=1e-12)
    assert graph.converged
    assert best.fun == pytest.approx(graph.objectives[-1], rel=1e-4)


def test_cgp_says_when_it_has_not_converged(monkeypatch):
    monkeypatch.setattr("megdask.numerics.sequence.cgp.MAX_STEPS", 2)
    y = unit_channels(np.random.default_rng(0).standard_normal((10, 50)).cumsum(axis=1))
    assert not fit_cgp(y, 0.1).converged

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from megdask import InputError
from megdask.spec.job import load_job
from megdask.spec.sweep import parse_analysis


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "job.yaml").write_bytes(text if isinstance(text, bytes) else f"study: s\n{text}".encode())
        return load_job(tmp_path / "job.yaml", **overrides)

    return load


def test_text_stays_text_and_types_decide_the_rest(load, tmp_path):
    job = load("""analyses:
      01: {target: on, where: {word: [no, null, NA, 01, 1e3]}, stimulus: null,
           generalize: yes, times: [0, 1e-1]}""")
    (analysis,) = job.analyses
    (spec,) = analysis.specs
    assert (analysis.name, spec.target, spec.stimulus, spec.generalize) == ("01", "on", None, True)
    assert spec.where == {"word": ["no", "null", "NA", "01", "1e3"]}
    assert spec.times == (0, 0.1)
    assert (job.study, job.output) == (tmp_path / "s", tmp_path / "results.zarr")


def test_defaults(load):
    job = load("""
defaults: {target: verb, distance: cosine, window: {width: 0.1, stride: 0.01}, where: {ok: 1}, cv: {folds: 3}}
analyses:
  a: {window: {width: 0.2}, where: {voice: active}, cv: {column: run}}
  b: {kind: rsa, models: {voice: voice}, where: {}}
""")
    a, b = (analysis.specs[0] for analysis in job.analyses)
    assert (a.window.width, a.window.stride, a.cv.folds) == (0.2, 0.01, None)
    assert a.where == {"ok": ["1"], "voice": ["active"]}
    assert (b.distance, b.where, b.window.width) == ("cosine", {}, 0.1)


def test_anchors_and_merges(load):
    job = load("analyses:\n  a: &a {target: x, seed: 1}\n  b: {<<: *a, seed: 2}", only=["b"])
    assert [(a.specs[0].target, a.specs[0].seed) for a in job.analyses] == [("x", 2)]


def test_a_sweep_is_every_combination(load):
    (analysis,) = load("""analyses:
      a: {target: x, model: svm, window: {stride: 0.5},
          sweep: {window.width: [0.10, 2], model.C: [1, [1, 10]],
                  instances: [null, 2], cv: [3, leave-one-out]}}
    """).analyses
    assert analysis.sweep == {
        "window.width": [0.1, 2.0],
        "model.C": [1.0, "[1, 10]"],
        "instances": ["null", 2],
        "cv": [3, "leave-one-out"],
    }
    assert len(analysis.specs) == 16
    for labels, spec in zip(analysis.combinations(), analysis.specs, strict=True):
        assert (spec.window.width, spec.window.stride, spec.model.name) == (
            labels["window.width"],
            0.5,
            "svm",
        )
        assert spec.cv.leave_one_out == (labels["cv"] != 3)
        assert (spec.instances or "null") == labels["instances"]


def test_dotted_keys_reach_into_mappings():
    sweep = {"models.a.metric": ["cosine", "hamming"], "where.rt.bin": [1]}
    analysis = parse_analysis("a", {"kind": "rsa", "models": {"a": "length"}, "sweep": sweep})
    assert analysis.sweep == sweep
    assert [(list(spec.models), spec.models["a"].metric, spec.where) for spec in analysis.specs] == [
        (["a"], metric, {"rt.bin": [1]}) for metric in ("cosine", "hamming")
    ]


BOMB = "a: &a0 [x, x, x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
CHAIN = "a: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(30))
TEN = list(range(1, 11))
REFUSED = [
    ("analyses: {a: {targt: x}}", "Analysis 'a'.*Did you mean 'target'"),
    ("defaults: {permutation: 3}\nanalyses: {a: {target: x}}", "Did you mean 'permutations'"),
    ("analysis: {a: {target: x}}", "Did you mean 'analyses'"),
    ("analyses: {a: {target: x, models: {v: v}}}", "Unknown key 'models'.*belongs to 'kind: rsa'"),
    ("analyses: {a: {target: x, zzz: 1}}", "Choices: 'kind'.*'patterns'.*'\\.$"),
    ("analyses: {a: {target: x, window: 0.1}}", r"window: got '0.1'. Give keys, as in \{width"),
    ("analyses: {a: {target: x, times: 0 1}}", r"times: got '0 1'. Write \[start, stop\]"),
    ("analyses: {a: {target: x, times: [0]}}", r"times: got \['0'\]. Write"),
    ("analyses: {a: {target: x, times: [0, 1s]}}", "times: got '1s'. Give a number"),
    ("analyses: {a: {target: x, classes: [kicked]}}", "classes: .*Give at least 2 values"),
    ("analyses: {a: {target: x, classes: kicked}}", "classes: .*Give a list"),
    ("analyses: {a: {target: x, metrics: [acuracy]}}", "Unknown metrics 'acuracy'"),
    ("analyses: {a: {target: x, where: {v: [{}]}}}", r"where\.v: got"),
    ("analyses: {a: {kind: rsa, models: {v: v}, contrasts: [[v]]}}", "contrasts: .*Give more values"),
    ("analyses:\n\ta: {target: x}", "line 3 has a tab"),
    ("analyses:\n  a:\n    target: x\n\tseed: 1", "line 5 has a tab"),
    ("analyses: {a: {kind: decoding}}", "Did you mean 'decode'"),
    ("analyses: {a: {kind: [decode]}}", "Unknown kind"),
    ("analyses: {a: {target: x, target: y}}", "line 2: the key 'target' appears twice"),
    ("analyses: {a: {target: x}, A: {target: y}}", "apart from case"),
    ("analyses: {../a: {target: x}}", "cannot name"),
    ("analyses: {_run: {target: x}}", "cannot name"),
    ("analyses: {zarr.json: {target: x}}", "cannot name"),
    ("analyses: {a: {target: !!python/name:os.getcwd x}}", "tags are not evaluated"),
    ("analyses: {a: {target: x, sweep: {seed: 1}}}", "needs a list"),
    ("analyses: {a: {target: x, sweep: [seed]}}", "'sweep' takes"),
    ("analyses: {a: {target: x, sweep: {window.width: [0.1, 0.10]}}}", "a value twice"),
    ("analyses: {a: {target: x, sweep: {window.widht: [1]}}}", "Did you mean 'width'"),
    ("analyses: {a: {target: x, sweep: {seed.x: [1]}}}", "seed"),
    ("analyses: {a: {target: x, sweep: {kind: [rsa]}}}", "cannot be swept"),
    (f"analyses: {{a: {{sweep: {dict.fromkeys('abcdefghijkl', TEN)}}}}}", "More than 5,000"),
    ("analyses: {a: {target: x}", "not usable YAML.*line"),
    ("analyses: &a {a: *a}", "contains itself"),
    ("analyses: {[a]: b}", "plain text"),
    ("a: " + "[" * 400_000, "nest"),
    (CHAIN, "deeper than 20"),
    (BOMB, "over 200,000 values"),
    ("#" * 1_000_001, "larger than 1,000,000"),
    (b"", "no job file"),
    (b"\x89PNG\x00\xff", "not usable YAML"),
    (b"analyses: {a: {target: x}}", "'study' is required"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refusals(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


KEYS = st.sampled_from(
    ["window", "window.width", "model", "model.C", "cv.folds", "where.x", "test.times", "sweep"]
)
VALUES = st.recursive(
    st.sampled_from(["", "null", "2", "svm", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(
    st.dictionaries(KEYS, VALUES, max_size=2), st.dictionaries(KEYS, st.lists(VALUES, max_size=2), max_size=2)
)
def test_any_keys_give_specs_or_an_input_error(keys, sweep):
    with contextlib.suppress(InputError):
        analysis = parse_analysis("a", {"target": "x", "sweep": sweep} | keys)
        assert len(analysis.specs) == len(analysis.combinations())

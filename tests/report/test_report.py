import base64
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import megdask as md
from megdask.analyses.decode.planning import plan
from megdask.cli.demo import PLANTED, demo
from megdask.report.context import used_data, word_onsets
from megdask.report.methods import methods
from megdask.results.store import claim
from megdask.runtime.driver import check_job
from megdask.spec.decode import DecodeSpec
from megdask.spec.job import load_job
from tests.figures.zoo import ODD_NAME, zoo


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return zoo(tmp_path_factory.getbasetemp())[1]


@pytest.fixture(scope="module")
def report(results, tmp_path_factory):
    return md.report(results, tmp_path_factory.mktemp("report") / "all.html")


@pytest.fixture
def small(tmp_path):
    study = md.simulate(tmp_path / "study.zarr", subjects=2, repetitions=2, sensors=12, sfreq=10)
    md.decode(
        study, target="voice", model="ridge", times=[0, 1], output=tmp_path / "results.zarr", name=ODD_NAME
    )
    return tmp_path / "results.zarr"


def svgs(page):
    return [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)', page)]


def test_report_holds_figures_peaks_methods_audit_and_versions(report, results):
    page, peak = re.sub("<td [^>]*>", "<td>", report.read_text()), md.peaks(results[ODD_NAME]).iloc[0]
    assert (
        f"<td>{peak.peak:.3f}</td><td>{peak.time:.3f}</td><td>{peak.chance:.3f}</td><td>{peak.p:.3g}</td>"
        in page
    )
    assert "<td>{:.3f} to {:.3f}</td>".format(*peak.spans[0]) in page
    assert page.count("<h3>Methods</h3>") == len(results) and "Not drawn" not in page
    for words in (
        "simulated data",
        "39 permutations of the labels",
        "Mantel test",
        "Gibbs sampling",
        "Cramer",
        "numpy",
    ):
        assert words in page
    assert {"<b>", "$x$", "../a"} <= {text for svg in svgs(page) for text in svg.itertext()}


@pytest.mark.parametrize("width", [1280, 360])
def test_report_in_a_browser(report, results, width):
    sync_api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": width, "height": 800}
        )
        faults, requests = [], []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert not faults and [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(".scroll").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")
        assert page.locator("section h2").all_inner_texts()[: len(results)] == list(results)
        assert page.locator("b, script").count() == 0
        assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
        images = page.evaluate(
            "[...document.images].map(i => [i.naturalWidth, i.getBoundingClientRect().width])"
        )
        assert len(images) > 25 and all(own > 0 and shown > 0.5 * own for own, shown in images)
        for svg in svgs(report.read_text()) if width > 1000 else ():
            page.set_content(ElementTree.tostring(svg, "unicode").replace("ns0:", ""))
            assert page.evaluate(_CLIPPED) == []


# In the browser's own fonts, which need not be those that the figure was laid out with.
_CLIPPED = """() => {
  const frame = document.querySelector('svg').getBoundingClientRect();
  const texts = [...document.querySelectorAll('text')];
  const outside = box => Math.max(
    frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom);
  const clipped = texts.filter(text => outside(text.getBoundingClientRect()) > 1);
  return texts.length ? clipped.map(text => text.textContent) : ['no text at all'];
}"""


@pytest.mark.parametrize(("format", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_figures_are_saved_where_asked_whatever_their_labels(small, format, start):
    before = set(small.parent.rglob("*"))
    md.report(small, figures=small.parent / "figures", format=format)
    made = {str(path.relative_to(small.parent)) for path in set(small.parent.rglob("*")) - before}
    assert made == {"report.html", "figures", f"figures/01-b-x-a-1-time_course.{format}"}
    assert next((small.parent / "figures").iterdir()).read_bytes().startswith(start)


def test_only_a_report_is_overwritten(small):
    assert md.report(small) == md.report(small) == small.with_name("report.html")
    (mine := small.with_name("mine.html")).write_text("mine")
    command = [sys.executable, "-m", "megdask", "report", small, "--out", mine]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 2 and "never overwritten" in ended.stderr and mine.read_text() == "mine"


def test_another_study_is_never_audited_in_place_of_the_right_one(small):
    other = md.simulate(
        small.with_name("study.zarr"), subjects=1, repetitions=2, sensors=12, sfreq=10, seed=1
    )
    assert "The study was not found" in md.report(small).read_text()
    with pytest.raises(md.InputError, match="not made from"):
        md.report(small, study=other)


def test_results_that_are_not_begun_or_half_done_are_reported(results, tmp_path):
    study = zoo(results.path.parent)[0]
    analyses = {name: results[name].attrs["spec"] for name in (ODD_NAME, "rsa", "states")}
    analyses["sweep"] = {"target": "verb", "sweep": {"model": ["ridge", "lda"]}}
    batch = check_job(load_job({"study": study.path, "output": tmp_path / "r.zarr", "analyses": analyses}))
    claim(batch.root)
    batch.survey()
    batch.lay_out(batch.analyses)
    page = md.report(batch.root).read_text()
    assert page.count("Unfinished.") == 4 and "<img" not in page and 'data-heading="peak"' not in page
    for name in (ODD_NAME, "rsa"):
        shutil.copytree(results.path / name / "score", batch.root / name / "score", dirs_exist_ok=True)
    page = md.report(batch.root).read_text()
    texts = " ".join(text for svg in svgs(page) for text in svg.itertext())
    assert (
        'data-heading="peak"' in page
        and "corrected p</th>" not in page
        and "Rank accuracy" in texts
        and "p ≤" not in texts
    )


@pytest.mark.parametrize(("target", "several"), [("voice", False), ("verb", True)])
def test_methods_give_the_real_width_and_the_scheme_of_the_classes(tmp_path, target, several):
    study = md.simulate(tmp_path / "s.zarr", subjects=1, repetitions=1, sensors=12, sfreq=128, rejection=0)
    spec = DecodeSpec.parse(
        {"target": target, "times": [0, 0.2], "window": {"width": 0.05}, "repetitions": 1}
    )
    keys = spec.model_dump(mode="json")
    labels = plan(spec, study).labels.assign_attrs(spec=keys, versions={"megdask": "1"})
    text = methods(labels, {}, used_data(study, spec))
    assert "46.9 ms (6 samples at 128 Hz)" in text and "1 subject gave 32 trials" in text
    assert ("one against the rest" in text) == several and "first 1 trial." in text
    assert "about 50 ms" in methods(labels, {}, None)


def test_methods_count_the_subjects_and_channels_that_were_used(tmp_path):
    rng, labels = np.random.default_rng(0), ["a", "b"] * 4
    tasks, bads = {"01": ["see", "hear"] * 4, "02": ["see"] * 8}, {"01": ["ch0"], "02": ["ch1"]}
    arrays = {
        name: md.from_array(
            rng.normal(size=(8, 4, 2)), {"y": labels, "task": tasks[name]}, 10, bads=bads[name]
        )
        for name in tasks
    }
    study = md.ingest(arrays, tmp_path / "study.zarr")
    keys = {"target": "y", "where": {"task": "see"}, "test": {"where": {"task": "hear"}}}
    separate = used_data(study, DecodeSpec.parse(keys))
    assert separate.trials == [4] and separate.channels["eeg"].tolist() == [3]
    across = used_data(study, DecodeSpec.parse(keys | {"subjects": "across"}))
    assert across.trials == [4, 8] and across.channels["eeg"].tolist() == [2, 2]


def test_only_onsets_that_all_trials_share_are_marked(results):
    study, spec = zoo(results.path.parent)[0], {"target": "verb", "align": None, "where": {}}
    assert word_onsets(study, DecodeSpec.parse(spec)) == {"det1": 0, "noun1": 0.5}
    active = word_onsets(
        study, DecodeSpec.parse(spec | {"where": {"voice": ["active"]}, "align": "Verb_Onset"})
    )
    assert active == {"det1": -1, "noun1": -0.5, "det2": 0.5, "noun2": 1}


def test_demo_finds_the_planted_effect_and_nothing_before_the_stimulus(tmp_path, capsys):
    demo(tmp_path, workers=1)
    result = md.open_results(tmp_path / "results.zarr")["verb"].isel(metric=0)
    assert result.attrs["spec"]["correction"] == "max"
    planted = {"time": slice(PLANTED[0] + 0.1, PLANTED[1] - 0.1)}
    assert result.significant.sel(planted).any("test_time").all()
    assert (
        not result.significant.sel(time=slice(0)).any()
        and not result.significant.sel(test_time=slice(0)).any()
    )
    page = (tmp_path / "report.html").read_text()
    assert "Scores over time" in page and "Temporal generalization" in page and "simulated" in page
    assert "report.html" in capsys.readouterr().out


def test_demo_keeps_out_of_a_folder_with_other_results(small):
    with pytest.raises(md.InputError, match="would replace"):
        demo(small.parent)
    assert list(md.open_results(small)) == [ODD_NAME]

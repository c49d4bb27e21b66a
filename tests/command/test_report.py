import json
import os
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser

import pytest
from studies import cohort, fitted

import mismeasure as mm
from mismeasure.command import main

NAME, LEVEL, READING = "<b>dose</b> & 'µg'", '"><script>document.title=1</script>', "</style><i>first</i>"
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
# The page allows no script, so a page of the test's own frames it and measures it.
PROBE = """<iframe src="fit.html" width="420" height="800"></iframe><pre></pre><script>
onload = () => { const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title, text: page.body.innerText, widths: [...page.images].map(image => image.naturalWidth),
    injected: page.querySelectorAll("script, b, i").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth}) }
</script>"""


class Elements(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    cohort().rename(columns={"w1": READING}).replace({"arm": {"c": "z" + LEVEL}}).to_csv(folder / "data.csv")
    formula, name, readings = map(json.dumps, (f"case ~ `{NAME}` + arm", NAME, [READING, "w2"]))
    model = f'formula = {formula}\nfamily = "binomial"\n[errors.{name}]\nkind = "classical"\nmeasured = {readings}\n'
    (folder / "model.toml").write_text(model)
    assert fit_command(folder, "--out", folder / "fit.nc", "--report", folder / "fit.html") == 0
    return folder


def fit_command(folder, *options):
    return main(list(map(str, ["fit", folder / "model.toml", folder / "data.csv", *options])))


def test_the_saved_fit_prints_and_reports_the_same(folder, capsys, tmp_path):
    fit = mm.load(folder / "fit.nc")
    assert fit_command(folder) == 0 and capsys.readouterr().out == f"{fit}\n"
    fit.report(tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == (folder / "fit.html").read_bytes()


def test_the_page_and_the_notebook_display_keep_names_as_text_and_need_no_other_file(folder):
    fit = mm.load(folder / "fit.nc")
    page, display = Elements((folder / "fit.html").read_text("utf-8")), Elements(fit._repr_html_())
    for one in (page, display):
        assert not one.tags & {"script", "b", "i", "link"} and all(part in one.text for part in (NAME, LEVEL, READING))
        assert f"{fit.summary().loc[NAME, 'mean']:.3f}" in one.text and "What the correction changed" in one.text
    assert len(page.addresses) == 6 and all(address.startswith("data:image/") for address in page.addresses)
    assert NAME in Elements(fit.check()._repr_html_()).text and "b" not in Elements(fit.check()._repr_html_()).tags


def test_the_page_in_a_narrow_browser(folder, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    (folder / "probe.html").write_text(PROBE)
    options = [*FLAGS.split(), "--disable-component-update", "--allow-file-access-from-files", "--dump-dom"]
    options += [f"--user-data-dir={tmp_path}", *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]
    shown = subprocess.run([browser, *options, (folder / "probe.html").as_uri()], capture_output=True, timeout=180)
    seen = json.loads(unescape(re.search(r"<pre>(.*?)</pre>", shown.stdout.decode(), re.DOTALL)[1]))
    assert seen["title"] == f"Logistic regression: case ~ `{NAME}` + arm" and LEVEL in seen["text"]
    assert (seen["injected"], seen["overflow"], len(seen["widths"])) == (0, 0, 6) and min(seen["widths"]) > 300


@pytest.mark.parametrize("name", ["cox", "missing", "noisy_outcome", "slopes"])
def test_other_studies_have_a_report(name, tmp_path):
    fitted(name).report(tmp_path / "fit.html")
    page = Elements((tmp_path / "fit.html").read_text("utf-8"))
    assert "Effects of the covariates" in page.text and len(page.addresses) >= 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "data.csv"], "a file of their own"),
        (["--out", "same", "--report", "same"], "a file of their own"),
        (["--report", "absent/fit.html"], "there is no folder"),
        (["--report", "."], "is a folder"),
    ],
)
def test_a_bad_output_path_is_refused(folder, capsys, monkeypatch, options, message):
    monkeypatch.chdir(folder)
    assert fit_command(folder, *options) == 2 and message in capsys.readouterr().err

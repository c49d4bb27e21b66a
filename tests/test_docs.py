"""The manual's samples run and its links lead somewhere.

A page or a notebook runs from top to bottom, in one namespace and an empty folder. A block that opens with
```toml title="model.toml" is written to that file.
"""

import json
import os
import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest
from matplotlib import pyplot

import mismeasure as mm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("docs/vignettes/*.ipynb"))]
FENCE = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
SHOWN_ONLY = ("r", "text")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def markdown(page):
    text = page.read_text("utf-8")
    if page.suffix != ".ipynb":
        return text
    forms = {"code": "```python\n{}\n```", "markdown": "{}"}
    return "\n\n".join(forms[cell["cell_type"]].format("".join(cell["source"])) for cell in json.loads(text)["cells"])


def run_shell(code):
    """Set-up lines are left to .ci/run, and the benchmarks, which take minutes, are only looked for."""
    needs_checkout = re.compile(r"python3 -m venv |pip install |pytest\b|\.ci/run|.*\bbenchmarks[/.]")
    for script in re.findall(r"benchmarks/\w+\.py", code):
        assert (ROOT / script).exists()
    lines = [line for line in code.replace("\\\n", "").splitlines() if not needs_checkout.match(line)]
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    subprocess.run(["bash", "-euo", "pipefail", "-c", "\n".join(lines)], env=os.environ | {"PATH": path}, check=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", markdown(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    for language, title, code in FENCE.findall(markdown(page)):
        if title:
            Path(title).write_text(code, "utf-8")
        elif language == "python":
            exec(compile(code, f"a sample in {page.name}", "exec"), namespace)
        elif language == "sh":
            run_shell(code)
        elif language == "toml":
            tomllib.loads(code)
        else:
            assert language in SHOWN_ONLY, f"Nothing runs a block marked {language!r}:\n{code}"
        for number in pyplot.get_fignums():
            pyplot.figure(number).canvas.draw()
        pyplot.close("all")


@each_page
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", markdown(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"`\.?(\w+)", markdown(ROOT / "docs/reference.md")))
    results = (mm.Fit, mm.EstimatedFit, mm.Comparison, mm.Simulation, mm.Calibration, mm.InlaResult)
    members = {name for result in results for name in vars(result) if not name.startswith("_")}
    assert not {*mm.__all__, *members} - listed

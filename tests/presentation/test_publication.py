"""The table for a paper: its figures, and labels that stay text."""

import numpy as np
import openpyxl
import pytest
from corrections import REPLICATES, cohort

import mismeasure as mm
from mismeasure.presentation.effects import rounded

LABEL = "=SUM(1) <b>a|b</b> *5% of $x_1$ & [c](d) \\input{e}\n\x07#"


@pytest.fixture(scope="module")
def data():
    return cohort(1, 400, "binomial").assign(arm=lambda d: np.where(d.index % 4, "usual", "@new"))


@pytest.fixture(scope="module")
def fit(data):
    return mm.fit("y ~ z + x + arm", data, family="binomial", errors=REPLICATES)


def test_its_figures_are_the_ratios_and_the_counts(fit, data):
    table = fit.table(per={"x": "sd"}, level=0.9)
    ratio, row = fit.ratio("x", per="sd", level=0.9), table.figures.loc["x"].iloc[0]
    assert row[["estimate", "low", "high"]].tolist() == pytest.approx(ratio.iloc[0][["q50", "q5", "q95"]].tolist())
    sd = np.log(row["estimate"]) / fit.summary().loc["x", "q50"]
    assert sd == pytest.approx(data.x.std(), rel=0.04) and ratio.index[0] == f"x per sd ({sd:.4g})"
    assert row["naive estimate"] == pytest.approx(np.exp(sd * fit.naive_summary().loc["x", "q50"]))
    assert table.rows[0][-1] == "Corrected odds ratio (90% interval)" and "x: per sd" in repr(table)
    assert table.rows[3] == ["arm: @new", "100", str(data.y[::4].sum()), "1 (reference)", "1 (reference)"]


def test_an_iqr_runs_between_the_quartiles(data):
    fit, (low, high) = mm.fit("x ~ z + I(z ** 2)", data, method="ml"), np.quantile(data.z, [0.25, 0.75], method="hazen")
    wanted = fit.difference("z", start=low, per=high - low).to_numpy()
    assert fit.difference("z", per="iqr").to_numpy() == pytest.approx(wanted)


def test_labels_stay_text_in_every_format(fit, tmp_path):
    table = fit.table(labels={"x": LABEL})
    for suffix in ("md", "html", "tex", "xlsx"):
        table.save(tmp_path / f"table.{suffix}")
    markdown, page, latex = ((tmp_path / f"table.{suffix}").read_text() for suffix in ("md", "html", "tex"))
    assert r"| =SUM(1) \<b\>a\|b\</b\> \*5% of \$x\_1\$ \& \[c\](d) \\input{e} \#: per 1 |" in markdown
    assert "<b>" not in page and "&lt;b&gt;a|b" in page
    assert r"{*}5\% of \$x\_1\$ \& {[}c](d) \textbackslash{}input\{e\} \#: per 1 & 400" in latex
    book = openpyxl.load_workbook(tmp_path / "table.xlsx")
    assert book["Table"]["A2"].value.startswith("=SUM(1) <b>")
    assert {cell.data_type for sheet in book for row in sheet.rows for cell in row} == {"s", "n"}
    assert book["Figures"]["I2"].value == pytest.approx(fit.ratio("x")["q50"].iloc[0])
    with pytest.raises(mm.ModelError, match="ends in none"):
        table.save(tmp_path / "table.doc")


@pytest.mark.parametrize(
    ("figures", "is_ratio", "text"),
    [
        ((1.0105, 1.0166, 1.0226), True, "1.017 (1.010, 1.023)"),
        ((0.8, 12.345, 190.0), True, "12.35 (0.80, 190.00)"),
        ((0.0, 0.0, np.inf), True, "0.00 (0.00, inf)"),
        ((1e-7, 0.02, 0.9), True, "0.02 (1e-07, 0.90)"),
        ((-120.0, 340.4, 800.0), False, "340 (-120, 800)"),
    ],
)
def test_rounding_follows_the_interval(figures, is_ratio, text):
    assert " ".join(rounded(*figures, is_ratio)) == text

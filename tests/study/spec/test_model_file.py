import random
import re

import pytest

import mismeasure as mm

MODEL = """\
formula = "y ~ x + z"
family = "poisson"
offset = "log_e"
seed = 3
[errors.x]
kind = "classical"
measured = ["w1", "w2"]
sd = { pc_precision = [1, 0.05] }
surrogates = { q = "age" }
external = "tables/substudy.csv"
[errors.z]
kind = "misclassified"
measured = "b"
sensitivity = 0.9
specificity = { beta = { a = 9, b = 1 } }
[errors.dose]
kind = "censored"
limit = 0.2
transform = "log"
[effects.region]
kind = "bym2"
graph = "tables/graph.csv"
phi = 0.5
[effects.district]
kind = "besag"
graph = [["a", "b"], ["b", "c"]]
[effects.month]
kind = "rw2"
cyclic = true
period = 12
levels = [1, 2, 3]
[effects.batch]
kind = "generic"
matrix = [[2, 1], [1, 2]]
[priors]
Intercept = { gaussian = [0, 10] }
"x~sigma" = { gamma_precision = [2, 1] }
"x~Intercept" = { fixed = 0 }
"sd(month)" = { lognormal = [0, 1] }
z = 1.5
"""
VALUES = """0; -1; 1e400; nan; true; ""; "x"; ".";
"\\u0000"; []; [[]]; [1, "a"]; [[1, 2], [3]]; [[1, "a"], [true, 2.5]]; {};
{ a = {} }; [{}]; { fixed = [] }; { gaussian = 1 }; { gaussian = [0, -1] }; { beta = { a = 1 } }; 2020-01-01; 07:30:00;
[[2020-01-01, 1]]; 99999999999999999999999; 9000000000000000000; "tables"; "tables/graph.csv"; "model.toml\""""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/graph.csv").write_text("from,to\n1,2\n2,3\n")
    (tmp_path / "tables/substudy.csv").write_text("w1;w2\n1,5;2\n")

    def read(text):
        (tmp_path / "model.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return mm.read_model(tmp_path / "model.toml")

    return read


def test_a_file_gives_the_arguments_of_fit(read):
    model = read("\ufeff" + MODEL.replace("\n", "\r\n"))
    assert (model["formula"], model["family"], model["offset"], model["seed"]) == ("y ~ x + z", "poisson", "log_e", 3)
    x, z, effects = model["errors"]["x"], model["errors"]["z"], model["effects"]
    assert (x.measured, x.sd, x.indirect) == (("w1", "w2"), mm.PCPrecision(1, 0.05), {"q": "age"})
    assert x.external.to_numpy().tolist() == [[1.5, 2]]
    assert (z.constructor, z.options["sensitivity"], z.options["specificity"]) == (
        mm.Misclassified,
        0.9,
        mm.BetaPrior(9, 1),
    )
    assert [type(effect) for effect in effects.values()] == [mm.BYM2, mm.Besag, mm.RW2, mm.Generic]
    assert effects["region"].graph.to_numpy().tolist() == [[1, 2], [2, 3]]
    assert list(model["priors"].values()) == [
        mm.GaussianPrior(0, 10),
        mm.GammaPrecision(2, 1),
        0,
        mm.LogNormalPrior(0, 1),
        1.5,
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("family", "famly", "no key 'famly'. Did you mean 'family'"),
        ('"classical"', '"clasical"', r"\[errors.x\]: there is no kind 'clasical'. Did you mean 'classical'"),
        ("measured = [", "mesured = [", "Did you mean 'measured'"),
        ("cyclic", "ciclic", "Did you mean 'cyclic'"),
        ("gaussian", "gausian", "'Intercept'.*Did you mean 'gaussian'"),
        ("[0, 10]", "[0]", r"takes the numbers \[mean, sd\]"),
        ("[0, 10]", "[0, -1]", "sd must be positive"),
        ('graph = "tables/graph.csv"', "", "needs `graph`"),
        ("tables/graph.csv", "graph.csv", "graph.csv: there is no such file"),
        ('kind = "rw2"', "", "needs a `kind`"),
        ("limit = 0.2", 'missing = "drop"', "belongs at the top"),
        ('formula = "y ~ x + z"', "", "needs a formula"),
        ('"poisson"', "poisson", "not valid TOML.*line 2"),
        ("seed = 3", "seed = " + "[" * 5000 + "]" * 5000, "not valid TOML"),
        ("seed = 3", "#" * 1_000_000, "at most 1,000,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_are_named(read, old, new, message):
    with pytest.raises(mm.MismeasureError, match=message):
        read(MODEL.replace(old, new))


def outcome(read, text):
    try:
        return "formula" in read(text)
    except mm.MismeasureError:
        return False


@pytest.mark.parametrize("value", [value.strip() for value in VALUES.split(";")])
def test_any_value_at_any_key_gives_a_model_or_our_error(read, value):
    places = re.finditer(r"(?m)^\S+ = (.*)$", MODEL)
    assert not all([outcome(read, MODEL[: at.start(1)] + value + MODEL[at.end(1) :]) for at in places])  # noqa: C419


def test_damaged_bytes_give_a_model_or_our_error(read):
    rng, outcomes = random.Random(0), set()
    for _ in range(400):
        text, start, source = bytearray(MODEL.encode()), rng.randrange(len(MODEL)), rng.randrange(len(MODEL))
        text[start : start + rng.randrange(30)] = rng.choice([b"", rng.randbytes(2), text[source : source + 20]])
        outcomes.add(outcome(read, bytes(text)))
    assert outcomes == {True, False}


def test_family_with_options(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text('formula = "y ~ x"\nfamily = { kind = "zero_inflated_poisson", marginal = true }')
    assert mm.read_model(path)["family"] == mm.ZeroInflatedPoisson(marginal=True)
    path.write_text('formula = "y ~ x"\nfamily = { kind = "zero_inflated_poisson", marginl = true }')
    with pytest.raises(mm.ModelError, match=r"`family`: there is no .* 'marginl'.*'marginal'"):
        mm.read_model(path)

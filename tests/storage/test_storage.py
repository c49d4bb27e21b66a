import datetime
import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import netcdf_file

from mismeasure import DataError, ModelError
from mismeasure.storage import netcdf
from mismeasure.storage.atomic import replacing


@dataclass(frozen=True)
class Point:
    x: float


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.nc"


def round_trip(path, value, classes=()):
    netcdf.write(path, "test", 1, {"value": value})
    return netcdf.read(path, {"test": 1}).content(classes)["value"]


def test_plain_values_come_back_equal(path):
    value = {
        ("a", 1): [None, True, 2**70, -np.inf, "naïve ≥ \0", (1.5, ()), frozenset({1})],
        "when": [pd.Timestamp("2020-02-03 04:05"), datetime.date(2020, 1, 2), pd.Timedelta("36h"), pd.Period("2020Q3")],
        "dict": {"float": "array"},
    }
    assert round_trip(path, value) == value


@pytest.mark.parametrize(
    "array",
    [
        np.array([[np.nan, 1 / 3], [np.inf, -0.0]]).T,
        np.array([True, False, True]),
        np.array([[1, -(2**62)], [3, 2**40]]).T,
        np.array([2**63 + 5], dtype="uint64"),
        np.array(7),
        np.empty((4, 2, 0)),
        np.array(["2020-01-01", "NaT"], dtype="datetime64[ns]"),
        np.array(["a", 1, None], dtype=object),
    ],
)
def test_arrays_keep_their_values_shape_and_type(path, array):
    np.testing.assert_array_equal(round_trip(path, array), array, strict=True)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(4, 10, 2, name="row"),
        pd.Index(["a", "b", "a"]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["id", "visit"]),
        pd.CategoricalIndex(["y", "x", None], ["y", "x", "z"], ordered=True),
        pd.DatetimeIndex(["2020-01-01", "2020-06-01", "2021-01-01"], tz="Europe/Oslo"),
        pd.period_range("2020-01", periods=3, freq="M"),
    ],
)
def test_tables_keep_their_index(path, index):
    table = pd.DataFrame({"x": [1.0, np.nan, 3.0], 2: ["u", "v", "w"], "c": pd.Categorical(["b", "a", "b"])}, index)
    pd.testing.assert_frame_equal(round_trip(path, table), table)


def test_a_sparse_matrix(path):
    matrix = sparse.random_array((5, 4), density=0.4, rng=0)
    np.testing.assert_array_equal(round_trip(path, matrix).toarray(), matrix.toarray())


def test_only_listed_classes_are_built(path):
    assert round_trip(path, Point(2.0), [Point]) == Point(2.0)
    with pytest.raises(ModelError, match="'Point', and holds no code"):
        round_trip(path, Point(2.0))
    with pytest.raises(ModelError, match="function cannot be saved"):
        round_trip(path, round_trip)


def test_any_netcdf_reader_sees_the_kind_and_the_numbers(path):
    netcdf.write(path, "test", 3, {"posterior": {"means": np.eye(2)}})
    with netcdf_file(path, mmap=False) as file:
        assert (file.kind, file.format_version) == (b"test", 3)
        np.testing.assert_array_equal(file.variables["posterior_means_0"].data, np.eye(2))


def test_every_truncation_is_refused(path):
    netcdf.write(path, "test", 1, {"x": np.arange(9.0)})
    whole = path.read_bytes()
    for size in range(len(whole) - 3):  # up to three bytes of padding end the file
        path.write_bytes(whole[:size])
        with pytest.raises(DataError, match="truncated or damaged"):
            netcdf.read(path, {"test": 1})


def test_a_changed_number_is_refused(path):
    netcdf.write(path, "test", 1, {"x": np.array([1.25, 2.0])})
    path.write_bytes(path.read_bytes().replace(*(np.array(value, ">f8").tobytes() for value in (1.25, 1.5))))
    with pytest.raises(DataError, match="checksum"):
        netcdf.read(path, {"test": 1})


@pytest.mark.parametrize("known", [{"test": 1}, {"other": 2}])
def test_a_newer_version_or_kind_says_to_upgrade(path, known):
    netcdf.write(path, "test", 2, {})
    with pytest.raises(DataError, match=r"format version 2.*upgrade"):
        netcdf.read(path, known)


def test_other_files_are_refused(path):
    with pytest.raises(DataError, match="Cannot read"):
        netcdf.read(path, {})
    path.write_text("y,x\n1,2\n")
    with pytest.raises(DataError, match="not a file that mismeasure saved"):
        netcdf.read(path, {})
    netcdf_file(path, "w", version=2).close()
    with pytest.raises(DataError, match="did not write it"):
        netcdf.read(path, {})


def test_an_interrupted_write_leaves_the_old_file_alone(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_replacing_keeps_permissions_and_follows_a_link(path):
    path.touch(0o600)
    (link := path.with_name("link.nc")).symlink_to(path)
    assert round_trip(link, 1) == 1
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600


def test_a_place_that_cannot_hold_a_file_is_refused(tmp_path):
    for place, message in ((tmp_path, "is a folder"), (tmp_path / "no/result.nc", "there is no folder")):
        with pytest.raises(DataError, match=message):
            netcdf.write(place, "test", 1, {})


STALLED_WRITER = """
import sys
from mismeasure.storage.atomic import replacing
with replacing(sys.argv[1]) as draft:
    draft.write_text("patients")
    print(flush=True)
    input()
"""


@pytest.mark.skipif(os.name != "posix", reason="Windows keeps a draft for a minute")
def test_the_next_write_removes_the_draft_of_a_killed_process_but_not_of_a_live_one(path):
    (bystander := path.with_name("mismeasure-notes.part")).write_text("mine")
    command = [sys.executable, "-c", STALLED_WRITER, path.with_name("other.nc")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        round_trip(path, 1)
        (draft,) = set(path.parent.iterdir()) - {path, bystander}
        writer.kill()
    assert draft.exists() and not draft.name.startswith(".")
    round_trip(path, 2)
    assert set(path.parent.iterdir()) == {path, bystander}

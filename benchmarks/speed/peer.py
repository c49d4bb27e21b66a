"""R-INLA's times: live where it is installed, or else recorded and carried over to this machine."""

import json
import statistics
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from scipy import sparse
from scipy.sparse.linalg import splu

from speed.recipes import rinla
from speed.settings import Settings
from speed.tables import Row, tally

RECORDED = json.loads(Path(__file__).with_name("large.json").read_text())


@dataclass(frozen=True)
class Peer:
    """`carry` turns a recorded time into one for this machine, and is None when R-INLA runs live."""

    column: str
    method: str
    carry: float | None

    def race(self, seconds: float, folder: Path, recorded: float | None, repeats: int, target: int) -> Row:
        if self.carry and recorded is None:
            return {"mismeasure (s)": seconds}
        theirs = recorded * self.carry if self.carry else rinla.seconds(folder, repeats)
        ratio = theirs / seconds
        row = {"mismeasure (s)": seconds, self.column: theirs, "times faster": ratio}
        return row | {"target": target, "met": ratio >= target}

    @property
    def columns(self) -> list[str]:
        return ["mismeasure (s)", self.column, "times faster", "target", "met"]


def yardstick(settings: Settings) -> float:
    """Seconds for a fixed piece of work."""
    line = sparse.diags([-1.0, 2.1, -1.0], [-1, 0, 1], shape=(200, 200))
    work = partial(splu, sparse.kronsum(line, line).tocsc())
    return min(settings.seconds(work) for _ in range(7))


@cache
def find_peer(settings: Settings) -> Peer:
    if version := not settings.recorded and rinla.installed_version():
        return Peer("R-INLA, live (s)", f"R-INLA {version} ran live: the wall time of `inla()` on two threads.", None)
    carry = yardstick(settings) / RECORDED["yardstick_seconds"]
    method = f"""R-INLA was not run. Its times are those recorded for `inla()` in {RECORDED["engine"]} on two threads,
        multiplied by {carry:.2f}: the time of a fixed sparse LU factorisation here over its time there. That carries
        them over to within about a third."""
    return Peer("R-INLA, recorded (s)", method, carry)


def footer(rows: dict[str, Row]) -> str:
    ratios = [row["times faster"] for row in rows.values() if "times faster" in row]
    return f"{tally(rows)} The geometric mean is {statistics.geometric_mean(ratios):.1f} times." if ratios else ""

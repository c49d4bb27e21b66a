"""The hardware and the libraries."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

from threadpoolctl import threadpool_info

from mismeasure.inference.numerics.threads import thread_count
from speed.settings import Settings

LIBRARIES = ("mismeasure", "numpy", "scipy", "numba", "pandas", "formulaic", "scikit-sparse", "numpyro", "jax")


def processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def version(library: str) -> str:
    try:
        return f"{library} {metadata.version(library)}"
    except metadata.PackageNotFoundError:
        return f"no {library}"


def describe(settings: Settings) -> str:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    blas = sorted({f"{pool['internal_api']} {pool['version']}" for pool in threadpool_info()})
    facts = {
        "Hardware": f"{processor()}, {os.cpu_count()} logical cores, {memory:.0f} GB",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}, {', '.join(blas)}",
        "Libraries": ", ".join(map(version, LIBRARIES)),
        "Run": f"{'processor' if settings.cpu else 'wall'} time, threads {thread_count()}, seed {settings.seed}, "
        f"scale {settings.scale:g}, load average {os.getloadavg()[0]:.1f} at the start",
    }
    return "# Speed\n\n" + "\n".join(f"- {name}: {fact}" for name, fact in facts.items())

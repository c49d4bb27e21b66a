"""Fit the two-substudy reader and machine calibration in FOLDER, and print its 26 parameters as JSON.

FOLDER holds machine.csv (subject, reader, toshiba, acuson) and reread.csv (subject, reread_by, original_by, reread,
original). "seconds" is the time of a second call in the process.
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd

import mismeasure as mm

# The recipe's name for each parameter, and ours.
NAMES = {
    "b20": "level[machine]",
    "s1": "true_sd[machine]",
    "s2": "toshiba~error_sd",
    "power1": "toshiba~power",
    "b10": "acuson~Intercept",
    "alpha": "acuson~slope",
    "s3": "acuson~error_sd",
    "g0": "level[reread]",
    "t1": "true_sd[reread]",
    "g5": "original~Intercept",
    "alpha1": "original~slope",
    "t3": "original~error_sd",
    "power2": "original~power",
    **{f"b2[{reader}]": f"toshiba~reader[{reader}]" for reader in (2, 3)},
    **{f"b1[{reader}]": f"acuson~reader[{reader}]" for reader in (2, 3)},
    **{f"g[{reader}]": f"reread~reader[{reader}]" for reader in (2, 3, 4)},
    **{f"g[{reader}]": f"original~reader[{reader}]" for reader in range(6, 12)},
}
PRIORS = dict.fromkeys(NAMES, mm.GaussianPrior(0, 50))
PRIORS |= dict.fromkeys(["b20", "g0"], mm.GaussianPrior(140, 100))
PRIORS |= dict.fromkeys(["s1", "s2", "s3", "t1", "t3"], mm.PCPrecision(100, 0.05))
PRIORS |= dict.fromkeys(["alpha", "alpha1", "power1", "power2"], mm.GaussianPrior(1, 1))
MODEL = {
    "reference": "toshiba",
    "variance": "power",
    "typical": 140,
    "subject_effects": False,
    "methods": {"acuson": mm.Method(inherit_readers=True), "original": mm.Method(inherit_readers=True)},
    "share": {
        "acuson~power": "toshiba~power",
        "reread~Intercept": "acuson~Intercept",
        "reread~slope": "acuson~slope",
        "reread~error_sd": "toshiba~error_sd",
        "reread~power": "toshiba~power",
    },
    "priors": {NAMES[name]: prior for name, prior in PRIORS.items()},
}


def read_substudies(folder):
    """The two tables, with one row for each reading."""
    machine, reread = (pd.read_csv(Path(folder) / f"{name}.csv") for name in ("machine", "reread"))
    reads = [reread.assign(method=m, reader=reread[f"{m}_by"], value=reread[m]) for m in ("reread", "original")]
    return {"machine": machine.melt(["subject", "reader"], var_name="method"), "reread": pd.concat(reads)}


def parameters(substudies, **options):
    summary = mm.calibrate(substudies, **MODEL, **options).summary()
    return {name: summary.loc[ours].to_dict() for name, ours in NAMES.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER")
    substudies = read_substudies(parser.parse_args().folder)
    parameters(substudies)
    start = time.perf_counter()
    result = parameters(substudies)
    print(json.dumps({"parameters": result, "seconds": round(time.perf_counter() - start, 2)}, indent=1))

"""Works out with numpy and scipy what two JSON reports and their comparison should say.

Prints one entry for each figure: its name, soakloop's value, the reference and the tolerance.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import stats

before, after, comparison = (json.loads(Path(path).read_text()) for path in sys.argv[1:])
figures = []


def times(report):
    return np.array([iteration["phases"][0]["seconds"] for iteration in report["iterations"]])


def fisher(hits, trials, clean):
    return stats.fisher_exact([[0, clean], [hits, trials - hits]], alternative="less").pvalue


for report in (before, after):
    up = report["percentiles"][0]
    figures.append(["mean", up["mean"], times(report).mean(), 1e-6])
    for name, share in (("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999)):
        if up[name] is not None:
            exact = np.quantile(times(report), share, method="inverted_cdf")
            figures.append([name, up[name], exact, 1e-3])
    for rate in [report["failures"]] + [group["rate"] for group in report["signatures"]]:
        both = stats.binomtest(rate["hits"], rate["trials"]).proportion_ci()
        one = stats.binomtest(rate["hits"], rate["trials"], alternative="less").proportion_ci()
        for name, value in (("low", both.low), ("high", both.high), ("below", one.high)):
            figures.append([name, rate[name], value, 1e-6])

welch = stats.ttest_ind(np.log(times(after)), np.log(times(before)), equal_var=False)
for name, value in zip(("low", "high"), welch.confidence_interval(), strict=True):
    figures.append([f"change {name}", comparison["phases"][0][name], np.expm1(value), 1e-6])

for fault in comparison["signatures"]:
    if fault["more_iterations"]:
        was, clean = fault["before"], fault["after"]["trials"]
        needed = next(
            n for n in range(10**5) if fisher(was["hits"], was["trials"], clean + n) <= 0.05
        )
        figures.append(["more iterations", fault["more_iterations"], needed, 0])

print(json.dumps(figures))

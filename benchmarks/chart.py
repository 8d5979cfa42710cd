"""Draws the manual's chart: python -m benchmarks.chart FIGURES.json docs/performance.svg."""

import json
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PANELS = {
    "parquet": "Export from Parquet, 64 float32",
    "floats": "Shuffled epoch, 64 float32",
    "images": "Shuffled epoch, 3x32x32 uint8",
}
OURS, LIMIT = ("sparkdata", "export("), "in-RAM gather"


def best_of_each(suite):
    (rates,) = suite["rates"].values()
    best = {}
    for name, rate in rates.items():
        peer = re.sub(r" \(\d workers\)", "", name)
        best[peer] = max(rate / 1000, best.get(peer, 0))
    return dict(sorted(best.items(), key=lambda item: item[1]))


def main(figures, picture):
    results = json.loads(Path(figures).read_text())
    panels = {title: best_of_each(results[name]) for name, title in PANELS.items()}
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "sparkdata", "font.size": 9}
    heights = [len(rates) for rates in panels.values()]
    figure, axes = plt.subplots(len(panels), figsize=(7, 8), height_ratios=heights, layout="tight")
    for plot, (title, rates) in zip(axes, panels.items(), strict=True):
        colours = ["#d95f02" if name.startswith(OURS) else "#8da0b6" for name in rates]
        labels = [f"{name} (the limit)" if name == LIMIT else name for name in rates]
        bars = plot.barh(labels, list(rates.values()), color=colours)
        plot.bar_label(bars, [f"{rate:,.0f}" for rate in rates.values()], padding=3)
        plot.set_title(title, loc="left", fontweight="bold")
        plot.margins(x=0.1)
        plot.set_xticks([])
        plot.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("thousand rows a second", x=0.65)
    figure.savefig(picture, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])

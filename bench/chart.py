"""Draws docs/performance.svg from the Host and GPU tables of docs/performance.md. Needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent.parent / "docs"


def columns_of(section):
    """The section's first table, as lists of cells by heading."""
    text = (DOCS / "performance.md").read_text(encoding="utf-8").split(f"\n## {section}\n")[1]
    lines = text[text.index("\n| ") :].strip().split("\n\n")[0].splitlines()
    rows = [[cell.strip(" *") for cell in line.strip("|").split("|")] for line in lines]
    return {column[0]: column[2:] for column in zip(*rows)}


def draw(axes, table, heading, title):
    rows = [row for row in zip(table["workload"], table[heading], table["target"]) if row[2]]
    names, results, targets = zip(*rows)
    bars = axes.barh(names, [float(result) for result in results], color="#3b78b5")
    axes.bar_label(bars, results, padding=6)
    axes.plot([float(target) for target in targets], names, "|", color="#e08214", ms=16, mew=3, label="target")
    axes.set(title=title, xlabel=heading)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.spines[["top", "right"]].set_visible(False)


plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "quantbin"})
figure, (host, gpu) = plt.subplots(1, 2, figsize=(11, 3.4), layout="constrained")
draw(host, columns_of("Host"), "times XGBoost", "Two cores")
draw(gpu, columns_of("GPU"), "G values/s", "One H100")
gpu.legend(loc="lower right", frameon=False)
figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})

"""Plots the summary table of `python -m bench`, from any file that contains it: python -m bench.chart TABLE IMAGE."""

import itertools
import sys
from pathlib import Path

import matplotlib.pyplot as plt

MEAN_COLUMN, WORST_COLUMN = "Speedup over the fastest baseline", "Worst shape"


def read_table(text: str) -> list[dict[str, str]]:
    lines = itertools.dropwhile(lambda line: not line.startswith("| Class |"), text.splitlines())
    header, _, *rows = (
        [cell.strip() for cell in line[1:-1].split("|")]
        for line in itertools.takewhile(lambda line: line.startswith("|"), lines)
    )
    return [dict(zip(header, row, strict=True)) for row in rows if row[header.index(MEAN_COLUMN)]]


def plot_table(table_path: Path, image_path: Path) -> None:
    rows = read_table(table_path.read_text())[::-1]
    names = [row["Class"] for row in rows]
    means, worst = ([float(row[column].removesuffix("x")) for row in rows] for column in (MEAN_COLUMN, WORST_COLUMN))
    _, axes = plt.subplots(figsize=(8, 0.25 * len(rows) + 1), layout="constrained")
    colors = ["tab:blue" if mean >= 1 else "tab:red" for mean in means]
    axes.barh(names, [mean - 1 for mean in means], left=1, color=colors, alpha=0.6)
    axes.plot(worst, names, "k.")
    axes.set_xscale("log")
    ticks = (0.75, 1, 1.5, 2, 3, 5, 10, 20)
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.set_xlabel(f"{MEAN_COLUMN}: mean (bar) and worst shape (dot)")
    axes.axvline(1, color="black", linewidth=0.8)
    plt.savefig(image_path)


if __name__ == "__main__":
    plot_table(*map(Path, sys.argv[1:]))

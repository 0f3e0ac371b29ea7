"""Loads a CSV file into a sandbox's interpreter, plots it in a later cell, and saves the picture.

usage: python plot_csv.py PICTURE

It needs the image from `cofferdam image build --data`.
"""

import sys
from pathlib import Path

import cofferdam

SALES = """month,region,units
Jan,North,120
Jan,South,80
Feb,North,135
Feb,South,96
Mar,North,160
Mar,South,91
Apr,North,148
Apr,South,130
"""
# A language model would write these, each after reading the result of the last.
CELLS = [
    "import pandas as pd\nsales = pd.read_csv('sales.csv')\nsales.groupby('region').units.sum()",
    "by_month = sales.pivot(index='month', columns='region', values='units').loc[sales.month.unique()]\nby_month",
    "by_month.plot.bar(title='Units sold', ylabel='units', rot=0);",
]

with cofferdam.Runner(image="cofferdam-data", timeout=120) as runner, runner.sandbox() as box:
    box.write_file("sales.csv", SALES)
    for source in CELLS:
        result = box.python(source, interpreter="analysis")
        if not result.succeeded:
            sys.exit(result.exception.traceback if result.exception else f"the cell has failed: {result}")
        for bundle in result.outputs:
            print(bundle["text/plain"], end="\n\n")
    Path(sys.argv[1]).write_bytes(result.pictures[0])

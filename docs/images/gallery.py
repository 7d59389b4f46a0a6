"""Draws the pictures of gallery.md beside this file, by running the page's own code."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

FOLDER = Path(__file__).parent
BLOCK = re.compile(r"```python\n(.*?)```\s*(?:!\[[^]]*]\(images/(.*?)\))?", re.DOTALL)

names = {}
for code, picture in BLOCK.findall((FOLDER.parent / "gallery.md").read_text(encoding="utf-8")):
    exec(code, names)
    if picture:
        plt.savefig(FOLDER / picture, dpi=80)
        plt.close("all")

"""Adds fixtures to a folder: python make.py FOLDER RECIPE...

A recipe is a function in recipes/. No existing file is ever written again.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from recipes import RECIPES, Store

folder, *names = sys.argv[1:]
for name in names:
    with tempfile.TemporaryDirectory() as scratch:
        RECIPES[name](Store(Path(scratch)))
        files = sorted(Path(scratch).iterdir())
        if taken := [file.name for file in files if Path(folder, file.name).exists()]:
            sys.exit(f"{folder} has {taken[0]} already")
        for file in files:
            shutil.copy(file, folder)

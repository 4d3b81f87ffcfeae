"""Peak memory of `restore` on 50-megapixel pictures with 100 faces each.

    python benchmarks/memory.py

With three in a folder, one is read and one is written while the third is restored.
"""

import json
import shutil
import tempfile
from pathlib import Path

from inputs import group_photo
from timing import run_command

with tempfile.TemporaryDirectory() as scratch:
    (folder := Path(scratch, "in")).mkdir()
    group_photo((8660, 5774), 10, 10, 500).save(first := folder / "0.jpg", quality=92)
    for number in (1, 2):
        shutil.copy(first, folder / f"{number}.jpg")
    for given in (first, folder):
        output, report = Path(scratch, f"out-{given.stem}"), Path(scratch, "report.json")
        cost = run_command("restore", given, "-o", output, "--report", report)
        faces = [len(entry["faces"]) for entry in json.loads(report.read_text())]
        print(f"pictures with {faces} faces: {cost}", flush=True)

"""Running a script on the released kit and its tests. It needs the git history."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile

from support import ROOT

RELEASED = "07b2877"


def as_released(*arguments):
    """The JSON that Python prints, given these arguments."""
    archive = subprocess.run(["git", "archive", RELEASED, "kit", "tests"], cwd=ROOT, capture_output=True, check=True)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
        environment = os.environ | {"PYTHONPATH": f"{folder}/kit{os.pathsep}{folder}/tests"}
        command = [sys.executable, "-P", *arguments]
        return json.loads(
            subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout
        )

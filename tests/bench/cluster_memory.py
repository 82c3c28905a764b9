"""A gauge: prints the megabytes that the processes of the embedded cluster hold."""

import json
import os
import subprocess
from pathlib import Path


def kilobytes(pid: str) -> int:
    """The proportional set size of a process and of all below it. Shared pages count once."""
    process = Path("/proc", pid)
    own = int((process / "smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    children = subprocess.run(["pgrep", "-P", pid], capture_output=True, text=True, check=False)
    return own + sum(map(kilobytes, children.stdout.split()))


record = Path(os.environ["KUBECONFIG"]).with_name("control-plane.json")
print(kilobytes(str(json.loads(record.read_text())["pid"])) * 1024 / 1e6)

"""The DaemonSet's pod in pods.toml: puts a file on its node, and removes it when told to stop."""

import os
import signal
from pathlib import Path

import kube

SHIM = Path("/node/opt/runtime-shim")

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
SHIM.write_text("installed\n")
label = {"metadata": {"labels": {"example.com/done": "true"}}}
kube.Client("pre-install").patch(kube.path("v1", "nodes"), os.environ["NODE"], label)
signal.sigwait([signal.SIGTERM])
SHIM.unlink()

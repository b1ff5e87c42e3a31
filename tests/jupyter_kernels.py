"""Jupyter kernels for tests that run side by side. Over TCP, two that start at once can choose the same port."""

import tempfile
import uuid

from jupyter_client.manager import KernelManager
from traitlets.config import Config


def without_ports():
    return Config(KernelManager={"transport": "ipc", "ip": f"{tempfile.gettempdir()}/gpulab-{uuid.uuid4().hex}"})


def start_kernel(**settings):
    """Its manager and a client, once it answers."""
    manager = KernelManager(config=without_ports())
    manager.start_kernel(**settings)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=120)
    return manager, client

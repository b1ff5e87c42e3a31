import sys
import weakref

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from gpulab.runtime import registry


@pytest.fixture(scope="module")
def _shell(tmp_path_factory):
    main = sys.modules["__main__"]  # IPython puts its own there.
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    shell.run_cell("%load_ext gpulab\n%reload_ext gpulab").raise_error()
    yield shell
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main


@pytest.fixture
def shell(_shell, monkeypatch):
    monkeypatch.setattr(registry, "_all", weakref.WeakValueDictionary())  # --reset must spare other tests' modules.
    _shell.reset()
    _shell.run_cell("import numpy as np\nx, y = np.arange(1000, dtype='f'), np.ones(1000, 'f')").raise_error()
    return _shell

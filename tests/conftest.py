import logging
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("GMIA_TEST_DATA")
    if not folder:
        pytest.skip("GMIA_TEST_DATA does not name the folder of real corpora")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def client():
    """A real cluster of two worker processes, shared by the tests that leave it unharmed."""
    from gmia_dist.cluster import connect

    with connect(workers=2) as client:
        yield client


@pytest.fixture(autouse=True)
def _audible_logs(caplog):
    """pytest lends its handler to Dask's logger too, whose handlers a LocalCluster silences."""
    caplog.handler.setLevel(logging.NOTSET)

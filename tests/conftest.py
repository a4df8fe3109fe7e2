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
def face_networks(real_data):
    """The settings of the preset `photos` that name the test networks."""
    folder = real_data.with_name("models")
    detector, network = "face_detection_yunet_2023mar.onnx", "mobilefacenet.onnx"
    if not (folder / network).exists():
        pytest.skip(f"{folder} does not hold the test networks")
    return {"detector": folder / detector, "network": folder / network, "pixels": "imagenet"}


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

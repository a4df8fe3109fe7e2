import numpy as np
from PIL import Image

from pipelines.regimes import run as regimes


def test_figure_1_gmia_is_closest_to_the_common_component(table, out):
    medians = {row[0]: float(row[1]) for row in table("common_signal", "--trials", 5)}
    assert medians.pop("GMIA(1)") > 0.995 > max(medians.values())
    assert medians["best PCA component"] > 0.85 > medians["mean"]
    assert Image.open(out / "figure1.png").width == 1000


def test_figure_2_each_regime_has_its_own_lambda(table, out):
    constant, varying, strong = (
        {
            name: float(cell.split()[0])
            for name, cell in zip(("mia", "best", "mean"), row[1:4], strict=True)
        }
        for row in table("regimes", "--trials", 30)
    )
    assert constant["mia"] > 0.99 and constant["mean"] < 0.6
    assert varying["best"] > 0.99 and varying["mia"] < 0.4 and varying["mean"] < 0.6
    assert strong["mean"] > 0.999 and strong["mia"] < 0.4
    assert (out / "figure2.png").exists()


def test_sharding_changes_no_trial(client, monkeypatch):
    monkeypatch.setattr(regimes, "SHARD", 2)
    for name, sharded in regimes.simulate(client, 5).items():
        np.testing.assert_allclose(sharded, regimes.shard(range(5), regimes.REGIMES[name]))


def test_ica_unmixes_what_pca_cannot(table):
    found = {name: list(map(float, cells)) for name, *cells in table("unmixing")}
    # Unit sources mixed by the rows (1, 0.6) and (0.7, 1).
    np.testing.assert_allclose(found["mixtures"], 1 / np.hypot(1, [0.6, 0.7]), atol=0.005)
    assert max(found["PCA"]) < 0.8
    assert min(found["ICA, kurtosis"] + found["ICA, negentropy"]) > 0.999

"""The peers of `mining.py`. It runs in an environment of their own, and prints one JSON value.

pip install cleanlab hdbscan fast_hdbscan pynndescent pyannote.metrics
"""

import json
import sys
import time

import numpy as np


def cleanlab(path):
    """What it flags, given the cross-validated beliefs of each of two classifiers."""
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier

    points, labels = np.load(path).values()
    models = {
        "logistic": LogisticRegression(C=100, tol=1e-3),
        "neighbours": KNeighborsClassifier(5, metric="cosine", weights="distance"),
    }
    folds, found = KFold(5, shuffle=True, random_state=0), {}
    for name, model in models.items():
        beliefs = cross_val_predict(model, points, labels, cv=folds, method="predict_proba")
        found[name] = np.flatnonzero(find_label_issues(labels, beliefs, n_jobs=1)).tolist()
    return found


def hdbscan(library, path):
    """Its groups, with each point of noise alone, and the seconds of its fit."""
    points = np.load(path)
    options = {"min_cluster_size": 2, "min_samples": 2}
    if library == "pynndescent":  # by approximate neighbours
        library, options = "fast_hdbscan", options | {"metric": "cosine", "algorithm": "kruskal"}
    model = __import__(library, fromlist=["HDBSCAN"]).HDBSCAN(**options)
    began = time.perf_counter()
    groups = model.fit_predict(points)
    seconds = time.perf_counter() - began
    return np.where(groups < 0, -1 - np.arange(len(groups)), groups).tolist(), seconds


def pyannote(reference, found):
    """Identification error, and its parts, over the recordings of the reference."""
    from pyannote.core import Annotation
    from pyannote.database.util import load_rttm
    from pyannote.metrics.identification import IdentificationErrorRate

    metric, ours = IdentificationErrorRate(), load_rttm(found)
    for name, truth in load_rttm(reference).items():
        metric(truth, ours.get(name, Annotation()))
    return {"error": abs(metric), **metric[:]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))

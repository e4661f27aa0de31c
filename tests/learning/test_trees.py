import json

import numpy as np
import pytest

from fastmargin.errors import ModelError
from fastmargin.learning.trees import Trees, fit_trees


def test_trees_that_xgboost_misreads_are_refused():
    features = np.random.default_rng(0).random((300, 8), np.float32)
    positive = features[:, 0] > 0.8
    fitted = fit_trees(features, positive, threads=1)
    assert ((Trees(fitted)(features) > 0.5) == positive).all()

    without_intercept = json.loads(fitted)
    without_intercept["learner"]["learner_model_param"]["base_score"] = "[5E-1]"
    with pytest.raises(ModelError, match="answers that they had in training"):
        Trees(json.dumps(without_intercept).encode())

import json
from dataclasses import dataclass

import numpy as np

from fastmargin.io.plain import document


@dataclass
class Found:
    source: str
    values: object


def test_a_document_is_strict_json_whatever_the_name_and_the_numbers():
    values = np.float32([[0.5, np.nan]]), np.array(["a"]), np.float32("nan"), [np.int64(1), np.nan]
    made = document(Found("caf\udce9.png", values), more=np.True_)
    assert json.loads(json.dumps(made, allow_nan=False)) == {
        "schema_version": 1,
        "source": "caf\udce9.png",
        "values": [[[0.5, None]], ["a"], None, [1, None]],
        "more": True,
    }

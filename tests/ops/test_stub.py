import ast
import re
from pathlib import Path

import fastmargin
from fastmargin import _core  # noqa: TID251


def test_the_stub_names_each_functions_parameters_in_order():
    """stubtest checks that the functions exist, but cannot see pybind11's signatures."""
    stub = ast.parse(Path(fastmargin.__file__).with_name("_core.pyi").read_text())
    declared = {
        node.name: [parameter.arg for parameter in node.args.args]
        for node in stub.body
        if isinstance(node, ast.FunctionDef)
    }
    bound = {
        name: re.findall(r"(\w+): ", function.__doc__)
        for name, function in vars(_core).items()
        if callable(function) and not name.startswith("_")
    }
    assert declared == bound

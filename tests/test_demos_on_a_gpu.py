import pytest

from fastmargin.cli import main


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("command", ["demo", "oct demo", "her2 demo", "dce demo"])
def test_each_pipeline_with_a_network_trains_and_runs_on_a_gpu(command, tmp_path):
    assert main([*command.split(), "-o", str(tmp_path / "demo"), "--device", "cuda"]) == 0

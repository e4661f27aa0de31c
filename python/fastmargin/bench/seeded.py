"""Networks with seeded weights. They take the real ones' time, and say nothing about tissue."""

from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch

import fastmargin as fm
from fastmargin.duv.settings import Settings
from fastmargin.duv.synthetic_cohort import write_cohort

NETWORKS = {role: getattr(Settings(), role) for role in ("feature_network", "importance_network")}


def seeded_network(name: str, **options: Any) -> torch.nn.Module:
    """Its batch norms have seen data, so activations keep their scale and folding is tested."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        network: torch.nn.Module = timm.create_model(name, **options)
        for norm in network.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.momentum = 1
                norm.weight.uniform_(0.3, 0.7)
                norm.bias.normal_(0.3, 0.1)
        coarse = torch.randn(4, 3, 20, 20)
        network.train()(torch.nn.functional.interpolate(coarse, (224, 224), mode="bilinear"))
    return network.eval()


def write_seeded_weights(name: str, folder: Path) -> Path:
    path = folder / f"{name}.safetensors"
    safetensors.torch.save_file(seeded_network(name).state_dict(), path)
    return path


def seeded_model(folder: Path, device: str, threads: int | None) -> "fm.Model":
    """The default networks, and trees trained on synthetic slides. Its files go in the folder."""
    return fm.duv.train(
        write_cohort(folder, slides=2, side=1600),
        feature_weights=write_seeded_weights(NETWORKS["feature_network"], folder),
        importance_weights=write_seeded_weights(NETWORKS["importance_network"], folder),
        synthetic=True,
        cache=False,
        progress=False,
        device=device,
        threads=threads,
        **NETWORKS,
    )

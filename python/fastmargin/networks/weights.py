"""Weights by timm name or from a file. Those that are named are fetched once."""

import contextlib
import hashlib
import os
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import huggingface_hub

from fastmargin.errors import ModelError, WeightsError

if TYPE_CHECKING:
    from timm.models import PretrainedCfg

MAX_BYTES = 4 * 2**30
_HUB_FILE = "model.safetensors"
_hub_lock = threading.Lock()


@dataclass(frozen=True)
class Weights:
    name: str  # timm's, with its tag
    sha256: str  # of a safetensors file
    carried: bytes | None = field(default=None, repr=False)  # that file, unless it is published

    @property
    def data(self) -> bytes:
        """The file, fetched if it is not carried."""
        data = _published(self.name) if self.carried is None else self.carried
        if (found := hashlib.sha256(data).hexdigest()) != self.sha256:
            raise ModelError(
                f"the model was trained with other weights of {self.name} (SHA-256 "
                f"{self.sha256[:12]}, not {found[:12]}); give the original with "
                "--weights or Model.with_weights"
            )
        return data

    @classmethod
    def of_bytes(cls, name: str, data: bytes) -> Self:
        return cls(full_name(name), hashlib.sha256(data).hexdigest(), data)

    @classmethod
    def published(cls, name: str) -> Self:
        return cls.of_bytes(name, _published(name))

    @classmethod
    def initial(cls, name: str, file: str | os.PathLike[str] | None) -> Self:
        """From the user's file, or with none the published ones."""
        return cls.published(name) if file is None else cls.of_bytes(name, read_weights_file(file))


def read_weights_file(file: str | os.PathLike[str]) -> bytes:
    try:
        if Path(file).stat().st_size > MAX_BYTES:
            raise WeightsError(f"{file}: weights may take at most {MAX_BYTES // 2**30} GiB")
        return Path(file).read_bytes()
    except OSError as error:
        raise WeightsError(f"{file}: cannot read the weights: {error.strerror}") from error


def config(name: str) -> "PretrainedCfg":
    import timm

    # timm reads "hf-hub:" and "local-dir:" names as places to load from. A name may come from a
    # model file, so only those in timm's own registry pass.
    try:
        found = timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        found = None
    if found is None:
        raise WeightsError(f"timm {timm.__version__} has no network named {name!r}")
    return found


def full_name(name: str) -> str:
    """With the tag spelt out, since timm's default tag for an architecture may change."""
    tag = config(name).tag
    return name if "." in name or not tag else f"{name}.{tag}"


def _published(name: str) -> bytes:
    """From the Hugging Face cache. The hub is asked only if they are not there."""
    repository = config(name).hf_hub_id
    if not repository and config(name).url:
        raise WeightsError(
            f"timm publishes {name} only as a pickle, which is never read here. Convert it "
            'once, and give that file (--weights): python -c "import timm, safetensors.torch '
            f"as s; s.save_model(timm.create_model('{name}', pretrained=True), "
            "'weights.safetensors')\""
        )
    if not repository:
        raise WeightsError(f"timm publishes no weights for {name}; give a weights file")
    cached = huggingface_hub.try_to_load_from_cache(repository, _HUB_FILE)
    file = cached if isinstance(cached, str) else _download(name, repository)
    return read_weights_file(file)


def _download(name: str, repository: str) -> str:
    # The hub's client describes the machine to the server unless this flag is set.
    with _hub_lock:
        before = huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
        huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
        try:
            # With no connection at all, the download would retry aloud for half a minute.
            with contextlib.suppress(huggingface_hub.errors.HfHubHTTPError):
                huggingface_hub.get_hf_file_metadata(
                    huggingface_hub.hf_hub_url(repository, _HUB_FILE)
                )
            return huggingface_hub.hf_hub_download(repository, _HUB_FILE)
        except Exception as error:  # the client's HTTP library raises types of its own
            url = f"https://huggingface.co/{repository}/resolve/main/{_HUB_FILE}"
            raise WeightsError(
                f"cannot download the weights of {name} ({type(error).__name__}). Check the "
                f"connection, or fetch {url} elsewhere and give that file with --weights. In "
                "deep-UV `train` and `evaluate` that is --feature-weights or --importance-weights, "
                "and --feature-network or --importance-network names another of timm's networks"
            ) from error
        finally:
            huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = before

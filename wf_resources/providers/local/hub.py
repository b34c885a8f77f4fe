"""Downloads from the Hugging Face hub, into its usual cache."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, HFValidationError, RemoteEntryNotFoundError, RepositoryNotFoundError
from huggingface_hub.utils.tqdm import tqdm

from wf_resources.errors import ProviderUnusable
from wf_resources.providers.local.convert import check_architecture

_NEEDED = ("tokenizer*.json", "chat_template.jinja", "sentence_bert_config.json", "1_Pooling/*", "model*.safetensors")
_SMALL_FILE = 20e6


def gguf_file(model: str, report: Callable[[str], None]) -> Path:
    """`model` is OWNER/REPOSITORY/FILE.gguf."""
    owner, name, file = model.split("/", 2)
    with _explained(model):
        cached = try_to_load_from_cache(f"{owner}/{name}", file)
        return Path(cached) if isinstance(cached, str) else _download(f"{owner}/{name}", file, None, report)


def model_folder(model: str, report: Callable[[str], None]) -> Path:
    # One file at a time: `snapshot_download` uses a thread pool, which would hold up the process's exit.
    with _explained(model):
        info = model_info(model, timeout=30)
        files = [sibling.rfilename for sibling in info.siblings or []]
        if "config.json" not in files:
            choices = ", ".join(f"{model}/{file}" for file in files if file.endswith(".gguf"))
            raise ProviderUnusable(
                f'"{model}" has no config.json. Name a .gguf file in it: {choices or "it has none"}.'
            )
        config = _download(model, "config.json", info.sha, report)
        check_architecture(model, config.parent)
        for file in files:
            if any(fnmatch(file, pattern) for pattern in _NEEDED):
                _download(model, file, info.sha, report)
        return config.parent


def _download(repository: str, file: str, revision: str | None, report: Callable[[str], None]) -> Path:
    class Progress(tqdm):
        """Reports each tenth of a large file, in place of a bar that would tear the run's own display."""

        def __init__(self, **options: Any) -> None:
            self.tenths = -1
            super().__init__(**{**options, "file": io.StringIO(), "disable": False})  # type: ignore[no-untyped-call]

        def display(self, *_: object, **__: object) -> None:
            if (self.total or 0) > _SMALL_FILE and (tenths := int(10 * self.n / self.total)) > self.tenths:
                self.tenths = tenths
                report(f"Downloading {repository}: {tenths * 10}% of {self.total / 1e6:.0f} MB")

        def update_transfer(self, _: object) -> None:
            """The hub's client makes a second bar, for bytes on the wire, unless the first has these two methods."""

        def set_transfer_postfix_str(self, *_: object, **__: object) -> None:
            pass

    return Path(hf_hub_download(repository, file, revision=revision, tqdm_class=Progress))


@contextmanager
def _explained(model: str) -> Iterator[None]:
    try:
        yield
    except ProviderUnusable:
        raise
    except GatedRepoError as error:
        raise ProviderUnusable(
            f'The model "{model}" is gated. Accept its terms on huggingface.co, and set HF_TOKEN to your token.'
        ) from error
    except (RepositoryNotFoundError, RemoteEntryNotFoundError, HFValidationError) as error:
        raise ProviderUnusable(
            f'The model "{model}" is neither on disk nor on the Hugging Face hub. '
            "Check the name, or set HF_TOKEN if the model is private."
        ) from error
    except Exception as error:  # The client lets through the errors of whichever transport it used.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ProviderUnusable(
            f'The model "{model}" cannot be downloaded: {cause}. Check its name, the network and the free disk '
            "space, or set `model` to a folder or .gguf file that you have."
        ) from error

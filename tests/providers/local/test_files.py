import json
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from gguf import GGUFReader

from wf_resources.errors import ProviderUnusable
from wf_resources.providers.local.files import gguf_path

BERT = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "hidden_size": 2,
    "intermediate_size": 2,
    "max_position_embeddings": 8,
    "layer_norm_eps": 1e-12,
    "type_vocab_size": 2,
    "vocab_size": 4,
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/wf/models/v1"


@pytest.fixture
def model(tmp_path):
    """The folder `mine`, with a model of one tensor."""
    folder = tmp_path / "mine"
    folder.mkdir()
    vocabulary = {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3}
    tokenizer = {"model": {"type": "WordPiece", "vocab": vocabulary}, "normalizer": {"lowercase": True}}
    (folder / "tokenizer.json").write_text(json.dumps({**tokenizer, "added_tokens": []}))
    (folder / "config.json").write_text(json.dumps(BERT))
    header = json.dumps({"embeddings.LayerNorm.bias": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + b"\xc0\x3f\x00\xc0")
    return folder


@pytest.mark.slow
def test_callers_at_the_same_time_convert_once(model, tmp_path, cache):
    news = []
    with ThreadPoolExecutor(4) as pool:
        (file,) = set(pool.map(lambda _: gguf_path("mine", tmp_path, news.append), range(4)))
    assert file.parent == cache
    assert news.count("Converting mine") == 1
    assert GGUFReader(file).tensors[0].data.tolist() == [1.5, -2.0]


async def test_a_changed_model_is_converted_again_and_is_another_answerer(model, tmp_path, local):
    before = gguf_path("mine", tmp_path, print), local(model="mine").identity(None)
    (model / "config.json").write_text(json.dumps({**BERT, "layer_norm_eps": 0.00001234}))
    assert gguf_path("mine", tmp_path, print) != before[0]
    assert local(model="mine").identity(None) != before[1]


async def test_the_default_temperature_is_part_of_who_answers_and_the_limits_are_not(local):
    assert local(temperature=1).identity(None) != local().identity(None) == local(context=512).identity(None)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}, "GPT2LMHeadModel"),
        ({"model_type": "granitemoehybrid", "layer_types": ["mamba", "attention"]}, "Mamba layers"),
        ({"model_type": "granitemoehybrid", "num_local_experts": 8}, "mixture of experts"),
        ({"model_type": "llama", "rope_scaling": {"rope_type": "llama3"}}, "rope_scaling"),
        ({"hidden_act": "relu"}, "relu"),
    ],
)
def test_other_architectures_are_refused_by_name(model, tmp_path, change, named):
    (model / "config.json").write_text(json.dumps({**BERT, **change}))
    with pytest.raises(ProviderUnusable, match=rf"{named}.*\.gguf"):
        gguf_path("mine", tmp_path, print)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_torn_file_is_reported_and_leaves_no_model_behind(model, tmp_path, cache, name):
    (model / name).write_bytes((model / name).read_bytes()[:-3])
    with pytest.raises(ProviderUnusable, match="missing or damaged"):
        gguf_path("mine", tmp_path, print)
    assert {file.suffix for file in cache.iterdir()} <= {".lock"}


@pytest.mark.parametrize("name", ["./absent", "absent.gguf", "models/absent.GGUF"])
def test_a_missing_path_is_not_looked_for_on_the_hub(tmp_path, name):
    with pytest.raises(ProviderUnusable, match="does not exist"):
        gguf_path(name, tmp_path, print)


def test_a_cache_that_cannot_be_written_names_the_variable(model, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ProviderUnusable, match="XDG_CACHE_HOME"):
        gguf_path("mine", tmp_path, print)


async def test_a_file_that_is_no_model_is_named(local, observer, tmp_path):
    (tmp_path / "page.gguf").write_text("<html>Not found</html>")
    with pytest.raises(ProviderUnusable, match=r"page\.gguf.*no whole GGUF file"):
        await local(model="page.gguf").embed(["a"], None, observer)


async def test_missing_openmp_gets_its_install_command(local, observer, tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text("raise ImportError('libgomp.so.1: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xllamacpp", raising=False)
    with pytest.raises(ProviderUnusable, match="apt-get install libgomp1"):
        await local().embed(["a"], None, observer)


def test_the_runtime_stays_unloaded_until_a_call(tmp_path):
    script = """
import asyncio, pathlib, sys
from wf_resources.providers.local.provider import LocalProvider
from wf_resources.secrets import Secrets
provider = LocalProvider("small", LocalProvider.Settings(type="local"), Secrets(pathlib.Path()), pathlib.Path())
provider.identity(None)
asyncio.run(provider.close())
print({"xllamacpp", "numpy", "huggingface_hub", "aiohttp"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


async def test_the_first_use_of_a_model_is_announced(model, local, observer, capsys):
    with pytest.raises(ProviderUnusable, match="cannot be loaded"):  # One tensor is too few to run.
        await local(model="mine").embed(["a"], None, observer)
    assert observer.news == ['the first use of the model "mine"']
    assert "Converting mine" in capsys.readouterr().err

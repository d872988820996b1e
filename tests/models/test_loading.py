import json
import resource
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from flax.traverse_util import flatten_dict

import jaxalign
from jaxalign import InputError
from tests import hub, tiny

SENTENCE = "The boats turned home."


@pytest.fixture
def folder(gpt2_folder, tmp_path):
    return shutil.copytree(gpt2_folder, tmp_path / "model")


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def edit_tensors(folder, edit):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    edit(tensors)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("family", "form"), [("gpt2", {}), ("gpt2", {"shards": 3}), ("roberta", {"zipped": False})], ids=str
)
def test_pickled_checkpoints_convert_once(family, form, request, tmp_path, private_cache, monkeypatch):
    source = request.getfixturevalue(f"{family}_folder")
    folder = tiny.write_pickled(source, tmp_path / "pickled", **form)
    original, tokenizer = tiny.reference(source)
    expected = tiny.last_state(original.half().float(), tokenizer, SENTENCE)
    converted = jaxalign.load_model(folder)
    assert tiny.relative_error(jaxalign.extract(converted, [SENTENCE])[:, 0], expected) < 1e-4
    assert list(private_cache.glob("models/*/params"))

    monkeypatch.setitem(sys.modules, "torch", None)
    again = jaxalign.load_model(folder)
    assert (again.fingerprint, again.tokenizer.fingerprint) == (converted.fingerprint, converted.tokenizer.fingerprint)
    if not form.get("zipped", True):
        return  # which is read without PyTorch
    edit_config(folder, initializer_range=0.01)
    with pytest.raises(InputError, match=r"needs PyTorch.*\[torch\]"):
        jaxalign.load_model(folder)


@pytest.mark.parametrize("room", [100, 5_000, 30_000], ids=["manifest", "tokenizer", "weights"])
def test_a_full_cache_costs_only_the_converted_copy(room, gpt2_folder, tmp_path, private_cache):
    folder = tiny.write_pickled(gpt2_folder, tmp_path / "pickled")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        model = jaxalign.load_model(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [path for path in private_cache.glob("models/*") if path.is_dir()]
    assert jaxalign.load_model(folder).fingerprint == model.fingerprint
    assert list(private_cache.glob("models/*/params"))


def test_a_large_pickle_is_not_copied_to_the_cache(gpt2_folder, tmp_path, private_cache, monkeypatch):
    monkeypatch.setattr("jaxalign.models.load._LARGEST_CONVERTED", 1000)
    assert jaxalign.load_model(tiny.write_pickled(gpt2_folder, tmp_path / "pickled")).depth == 3
    assert not list(private_cache.rglob("*"))


def test_safetensors_need_no_pytorch(gpt2_folder, tmp_path, process):
    (tmp_path / "torch.py").write_text("raise ImportError('PyTorch is not installed')")
    (tmp_path / "text.txt").write_text(SENTENCE)
    done = process("perplexity", f"--model={gpt2_folder}", f"--input={tmp_path}/text.txt", PYTHONPATH=str(tmp_path))
    assert done.returncode == 0 and "perplexity: " in done.stdout, done.stderr


def test_sharded_bfloat16_safetensors(gpt2_folder, folder):
    (folder / "model.safetensors").unlink()
    original, tokenizer = tiny.reference(gpt2_folder)
    original.bfloat16().save_pretrained(folder, max_shard_size="20KB")
    expected = tiny.last_state(original.float(), tokenizer, SENTENCE)
    assert len(list(folder.glob("*.safetensors"))) > 1
    assert tiny.relative_error(jaxalign.extract(jaxalign.load_model(folder), [SENTENCE])[:, 0], expected) < 1e-4


def test_either_name_of_a_tied_pair_serves(gpt2_folder, folder):
    edit_tensors(folder, lambda tensors: tensors.update({"lm_head.weight": tensors.pop("transformer.wte.weight")}))
    assert jaxalign.load_model(folder).fingerprint == jaxalign.load_model(gpt2_folder).fingerprint


DAMAGE = {
    "lack the tensor h.1.ln_2.bias": lambda f: edit_tensors(f, lambda t: t.pop("transformer.h.1.ln_2.bias")),
    "adapter.weight, which is no part": lambda f: edit_tensors(f, lambda t: t.update({"adapter.weight": np.ones(1)})),
    "but the weights differ": lambda f: edit_tensors(f, lambda t: t.update({"lm_head.weight": np.ones((330, 24))})),
    "lack the tensor lm_head.weight": lambda f: edit_config(f, tie_word_embeddings=False),
    "config.json implies": lambda f: edit_config(f, n_positions=64),
    "rotary=True": lambda f: edit_config(f, rotary=True),
    "add_cross_attention=True": lambda f: edit_config(f, add_cross_attention=True),
    "unknown activation": lambda f: edit_config(f, activation_function="mish"),
    "truncated": lambda f: (f / "model.safetensors").write_bytes((f / "model.safetensors").read_bytes()[:-99]),
    "has no weights": lambda f: (f / "model.safetensors").unlink(),
    "not valid JSON": lambda f: (f / "config.json").write_text("{"),
    "cannot read the tokenizer": lambda f: (f / "tokenizer.json").write_text("{}"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_what_is_not_understood_is_an_error(message, folder):
    DAMAGE[message](folder)
    with pytest.raises(InputError, match=message) as caught:
        jaxalign.load_model(folder)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_truncated_pickle_leaves_nothing_in_the_cache(zipped, gpt2_folder, tmp_path, private_cache):
    file = tiny.write_pickled(gpt2_folder, tmp_path / "pickled", zipped=zipped) / "pytorch_model.bin"
    file.write_bytes(file.read_bytes()[:30000])
    with pytest.raises(InputError, match="truncated or damaged"):
        jaxalign.load_model(file.parent)
    assert not list(private_cache.rglob("*"))


def test_a_truncated_merges_file_is_noticed(folder):
    (folder / "tokenizer.json").unlink()
    (folder / "merges.txt").write_bytes(b"".join((folder / "merges.txt").read_bytes().splitlines(keepends=True)[:-5]))
    with pytest.raises(InputError, match=r"merges\.txt is truncated"):
        jaxalign.load_model(folder)


@pytest.mark.parametrize(
    ("change", "message"), [({"is_causal": False}, "attends to later tokens"), ({"num_hidden_layers": 1}, "no part of")]
)
def test_other_architectures_are_checked_too(change, message, folder):
    import transformers

    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=330, **shape)).save_pretrained(folder)
    assert jaxalign.extract(jaxalign.load_model(folder), [SENTENCE]).shape == (3, 1, 16)
    edit_config(folder, **change)
    with pytest.raises(InputError, match=message):
        jaxalign.load_model(folder)


def test_code_in_a_checkpoint_or_repository_is_never_run(folder, tmp_path):
    marker = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            return open, (str(marker), "w")

    (folder / "model.safetensors").unlink()
    torch.save({"weight": Payload()}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="nothing in it was run"):
        jaxalign.load_model(folder)
    (folder / "own.py").write_text(f"open({str(marker)!r}, 'w')")
    edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config"})
    with pytest.raises(InputError, match="its own code is never run"):
        jaxalign.load_model(folder)
    assert not marker.exists()


def test_hub_revisions_and_wikitext_by_name(gpt2_folder, tmp_path, command, process, monkeypatch):
    checkpoint = tiny.write_pickled(gpt2_folder, tmp_path / "checkpoint")
    (checkpoint / "global_step40").mkdir()
    (checkpoint / "global_step40" / "pytorch_model.bin").write_bytes(b"optimiser state")
    (tmp_path / "wiki" / "wikitext-103-raw-v1").mkdir(parents=True)
    rows = pd.DataFrame({"text": ["", " = Lamp = \n", "", " The keeper lit it . \n"]})
    rows.to_parquet(tmp_path / "wiki" / "wikitext-103-raw-v1" / "test-00000-of-00001.parquet")
    served = {"lab/tiny": {"checkpoint-40": checkpoint}, "Salesforce/wikitext": {"main": tmp_path / "wiki"}}

    def line(model):
        return "perplexity", f"--model={model}", "--input=wikitext-103", "--json", "--noprogress"

    with hub.serve(served, tmp_path / "home") as (server, environment):
        hub.redirect(environment, monkeypatch)
        online = command(*line("lab/tiny@checkpoint-40"))
        failures = {"has no revision 'checkpoint-41'": command(*line("lab/tiny@checkpoint-41"))}
        failures["unknown model 'lab/tinny'"] = command(*line("lab/tinny"))
    assert online.returncode == 0, online.stderr
    assert sorted(server.fetched)[:4] == ["config.json", "merges.txt", "pytorch_model.bin", "vocab.json"]
    expected = jaxalign.perplexity(jaxalign.load_model(checkpoint), "\n\n".join(rows["text"]))
    assert json.loads(online.stdout)["perplexity"] == pytest.approx(expected)

    # The server has stopped: what was fetched still works, and the rest fails in one line.
    assert command(*line("lab/tiny@checkpoint-40")).stdout == online.stdout
    failures["unreachable"] = process(*line("lab/tiny@checkpoint-80"), **environment)
    for message, failed in failures.items():
        assert failed.returncode == 2 and message in failed.stderr and failed.stderr.count("\n") == 1, failed.stderr


def arrays(name):
    return {path: np.asarray(array) for path, array in flatten_dict(jaxalign.load_model(name).params, sep="/").items()}


@pytest.mark.parametrize(
    ("variant", "intact"),
    [("normal", {"head"}), ("ln1", {"head", "attention"}), ("ln2", {"head", "feed"}), ("normal-all", set())],
)
def test_redrawn_variants_keep_only_the_norms_they_name(variant, intact, gpt2_folder):
    drawn = []
    for path, array in arrays(f"untrained-{variant}:{gpt2_folder}").items():
        if "/norm/" in path and path.replace("/", "_").split("_")[0] in intact:
            assert (array == path.endswith("scale")).all()
        else:
            assert 0.01 < array.std() < 0.03 and abs(array.mean()) < 0.015, path
            drawn.append(array.ravel())
    assert np.concatenate(drawn).std() == pytest.approx(0.02, rel=0.02)


@pytest.mark.parametrize("family", ["gpt2", "roberta"])
def test_the_hf_variant_is_distributed_like_a_fresh_transformers_model(family, request, tmp_path):
    source = request.getfixturevalue(f"{family}_folder")
    trained, _ = tiny.reference(source)
    torch.manual_seed(0)
    type(trained)(trained.config).save_pretrained(shutil.copytree(source, tmp_path / "fresh"))
    ours, theirs = arrays(f"untrained-hf:{source}"), arrays(tmp_path / "fresh")
    for path, array in theirs.items():
        assert ours[path].std() == pytest.approx(array.std(), rel=5 / np.sqrt(array.size)), path
        np.testing.assert_array_equal(ours[path] == array.round(), array == array.round(), err_msg=path)


def test_untrained_models_follow_their_seed(gpt2_folder):
    first, same, other = (jaxalign.load_model(f"untrained-ln1{seed}:{gpt2_folder}") for seed in ("", "-0", "-7"))
    assert first.fingerprint == same.fingerprint != other.fingerprint
    with pytest.raises(InputError, match="unknown untrained variant 'ln3'"):
        jaxalign.load_model(f"untrained-ln3:{gpt2_folder}")

"""Models in a Hugging Face cache, whose files are links, and what is fetched into one."""

import contextlib
import hashlib
import io
import os
import shutil

import huggingface_hub
import pytest
from huggingface_hub.utils import filter_repo_objects

import airc
import networks
from airc._hub import fetch
from checkpoints import DECODERS, copy, edit_json
from driver import compile_model, error_of
from networks import LOOKUP_INPUTS
from oracle import assert_close, outputs_of

SHARD = "model-00002-of-00003.safetensors"
INDEX = "model.safetensors.index.json"


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def cached(source, cache, shared=(), name="models--someone--tiny"):
    """Lays a folder out as huggingface_hub does. Files with a suffix in `shared` go to the cache's own blobs."""
    snapshot = cache / name / "snapshots" / ("a" * 40)
    for file in filter(lambda path: path.is_file(), source.rglob("*")):
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        own = cache / name / "blobs" / digest
        stored = cache / "blobs" / digest[:2] / digest if file.suffix in shared else own
        stored.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, stored)
        if stored != own:
            link(own, stored)
        link(snapshot / file.relative_to(source), own)
    return snapshot


def weights_of(model, out):
    return (compile_model(model, out) / "net.weights").read_bytes()


@pytest.fixture(scope="module")
def sharded_weights(tmp_path_factory):
    return weights_of(DECODERS / "llama_sharded", tmp_path_factory.mktemp("sharded"))


@pytest.fixture
def with_external_data(tmp_path):
    (tmp_path / "source/onnx").mkdir(parents=True)
    options = {"save_as_external_data": True, "location": "model.data", "size_threshold": 0}
    networks.lookup().save(tmp_path / "source/onnx/model.onnx", **options)
    return tmp_path / "source"


@pytest.mark.parametrize("shared", [[".safetensors"], [".safetensors", ".json"], [".json"]], ids=" ".join)
def test_shards_are_read_from_either_kind_of_blobs_folder(tmp_path, shared, sharded_weights):
    snapshot = cached(DECODERS / "llama_sharded", tmp_path / "hub", shared)
    assert weights_of(snapshot, tmp_path / "out") == sharded_weights


@pytest.mark.parametrize("shared", [[".safetensors"], [".safetensors", ".json"]], ids=" ".join)
@pytest.mark.parametrize("way", ["cache", "snapshot", "files"])
def test_a_snapshot_may_be_reached_through_links_of_ones_own(tmp_path, way, shared, sharded_weights):
    snapshot, mine = cached(DECODERS / "llama_sharded", tmp_path / "hub", shared), tmp_path / "mine"
    if way == "files":
        for file in snapshot.iterdir():
            link(mine / file.name, file)
    else:
        link(mine, snapshot if way == "snapshot" else tmp_path / "hub")
    folder = mine / snapshot.relative_to(tmp_path / "hub") if way == "cache" else mine
    assert weights_of(folder, tmp_path / "out") == sharded_weights


@pytest.mark.parametrize("shared", [[], [".data"], [".onnx"], [".data", ".onnx"]], ids=" ".join)
def test_external_data_is_read_from_either_kind_of_blobs_folder(with_external_data, lookup_model, tmp_path, shared):
    snapshot = cached(with_external_data, tmp_path / "hub", shared)
    session = airc.InferenceSession(snapshot / "onnx/model.onnx")
    assert_close(session.run(None, LOOKUP_INPUTS), outputs_of(lookup_model, LOOKUP_INPUTS))


@pytest.mark.parametrize("place", ["outside", "hub/token", "hub/blobs2/ab/file", "other/blobs/ab/file"])
@pytest.mark.parametrize("hop", ["first", "last"])
def test_a_link_that_leaves_the_cache_is_refused(with_external_data, tmp_path, place, hop):
    checkpoint = cached(DECODERS / "llama_sharded", tmp_path / "hub", [".safetensors"])
    graph = cached(with_external_data, tmp_path / "hub", [".data", ".onnx"], "models--someone--graph") / "onnx"
    for model, file in ((checkpoint, checkpoint / SHARD), (graph / "model.onnx", graph / "model.data")):
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, tmp_path / place)
        link(file if hop == "first" else file.resolve(), tmp_path / place)
        assert "leads outside" in error_of("info", model)


def test_a_model_cannot_name_the_files_of_another_in_the_cache(tmp_path):
    other = cached(DECODERS / "llama_sharded", tmp_path / "hub", [".safetensors"], "models--private--model")
    source = copy("llama_sharded", tmp_path)
    path = f"../../../{other.relative_to(tmp_path / 'hub')}/{SHARD}"
    (source / INDEX).write_text((source / INDEX).read_text().replace(SHARD, path))
    assert "leads outside" in error_of("info", cached(source, tmp_path / "hub"))


def test_a_blobs_folder_beside_an_ordinary_folder_is_not_a_cache(tmp_path):
    folder = copy("llama_sharded", tmp_path / "work/snapshots")
    (tmp_path / "blobs/ab").mkdir(parents=True)
    link(folder / SHARD, (folder / SHARD).rename(tmp_path / "blobs/ab/file"))
    assert "leads outside" in error_of("info", folder)


@pytest.mark.parametrize("named", [None, "tuned[1]/index.safetensors.index.json"])
def test_a_download_has_the_weights_in_use_and_every_file_of_the_tokenizer(tmp_path, monkeypatch, named):
    remote, snapshot = copy("llama_sharded", tmp_path, transformers_weights=named), tmp_path / "snapshot"
    (remote / "tuned[1]").mkdir()
    for name in ("added_tokens.json", "adapter_config.json", "consolidated.safetensors", "tuned[1]/a.safetensors"):
        (remote / name).write_text("{}")
    wanted = {"config.json", "generation_config.json", "added_tokens.json", "adapter_config.json"}
    if named:
        edit_json(shutil.copyfile(remote / INDEX, remote / named), weight_map={"a": "tuned[1]/a.safetensors"})
    wanted |= {named, "tuned[1]/a.safetensors"} if named else {file.name for file in remote.glob("model*")}

    def files(folder):
        return {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}

    def snapshot_download(name, revision, tqdm_class, **patterns):
        with contextlib.redirect_stderr(io.StringIO()) as pipe:
            list(tqdm_class(range(3), desc="Fetching"))
        assert pipe.getvalue() == ""
        for file in filter_repo_objects(files(remote), **patterns):
            (snapshot / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(remote / file, snapshot / file)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    assert files(fetch("someone/tiny", None)) == wanted & files(remote)

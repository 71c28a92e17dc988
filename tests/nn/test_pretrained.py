"""Pretrained models load from the cache without the network, whatever their architecture."""

import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import timm
import torch
from huggingface_hub import constants
from transformers import AutoTokenizer, BertConfig, BertModel

from scenewright.core.config import BackboneConfig
from scenewright.core.errors import InputError
from scenewright.core.hub import load_pretrained
from scenewright.nn.backbones import Backbone
from scenewright.nn.text_encoder import TextEncoder

COMMIT = "1" * 40
TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "bird")


class HubHandler(BaseHTTPRequestHandler):
    """Serves the files of `server.directory` as every repository, or fails with `server.status`."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        path = self.server.directory / Path(self.path).name
        self.body = path.read_bytes() if path.is_file() else b""
        self.send_response(self.server.status or (200 if self.body else 404))
        self.send_header("Content-Length", str(len(self.body)))
        if self.body:
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", sha256(self.body).hexdigest())
        elif not self.server.status:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.directory, server.requests, server.status = tmp_path / "repository", [], None
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", endpoint)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # It stores the endpoint.
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def save_text_model(directory):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=7, num_hidden_layers=1, **sizes)).save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(TOKENS))


def save_image_model(directory, architecture="test_vit"):
    timm.models.save_for_hf(timm.create_model(architecture), directory, safe_serialization=True)


def encode_text(model):
    return TextEncoder(model)(["red bird"]).sentence


def encode_image(model):
    backbone = Backbone(BackboneConfig(model=str(model), size=64, stages=(1,)))
    (feature_map,) = backbone(torch.zeros(1, 3, 32, 32))
    assert feature_map.shape[1] == backbone.channels[0]
    return feature_map


def test_backbone_omits_its_classifier_without_a_warning(tmp_path, caplog):
    save_image_model(tmp_path, "test_efficientnet")
    encode_image(tmp_path)
    assert not caplog.records


@pytest.mark.parametrize("revision", [f"@{COMMIT}", ""])
@pytest.mark.parametrize(
    ("save_model", "encode"), [(save_text_model, encode_text), (save_image_model, encode_image)]
)
def test_cached_model_requests_only_the_commit_of_its_branch(hub, save_model, encode, revision):
    save_model(hub.directory)
    expected = encode(str(hub.directory))
    assert torch.equal(encode(f"owner/model{revision}"), expected)
    hub.requests, hub.status = [], 503
    assert torch.equal(encode(f"owner/model{revision}"), expected)
    assert set(hub.requests) == (set() if revision else {"/owner/model/resolve/main/config.json"})
    assert len(hub.requests) <= 2  # One each for the tokenizer and the network, without retries.


def test_tokenizer_without_vocabulary_is_rejected(tmp_path):
    save_text_model(tmp_path)
    (tmp_path / "vocab.txt").unlink()
    with pytest.raises(InputError, match="no vocabulary file"):
        load_pretrained(AutoTokenizer, str(tmp_path))


@pytest.mark.parametrize(
    ("architecture", "directory_name", "map_size"),
    [
        ("fastvit_t8", "fastvit_t8", 8),
        ("tiny_vit_5m_224", "tiny_vit_5m_224", 8),
        ("efficientvit_b0", "efficientvit_b0", 8),
        ("test_resnet", "not_a_vit_model", 16),
        ("vit_tiny_patch16_224", "weights", 4),
        ("swin_tiny_patch4_window7_224", "weights", 8),
    ],
)
def test_backbone_config_determines_whether_image_size_is_passed(
    tmp_path, architecture, directory_name, map_size
):
    save_image_model(tmp_path / directory_name, architecture)
    assert encode_image(tmp_path / directory_name).shape[2:] == (map_size, map_size)


def test_fixed_size_weights_are_rejected_at_another_image_size(tmp_path):
    save_image_model(tmp_path, "gmlp_ti16_224")
    with pytest.raises(InputError, match="Set its size to 224"):
        encode_image(tmp_path)

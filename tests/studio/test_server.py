"""The studio's endpoints and their access checks."""

from urllib.parse import urlsplit

import pytest
import requests

from scenewright.annotation.conflict_resolution import WorkspaceCorrections
from scenewright.core.errors import InputError
from scenewright.studio.server import StudioServer

CAT = {"label": "cat", "bbox": [8, 8, 64, 64]}
FRAME = {"id": "a", "caption": "a cat", "layoutSeed": "0", "imageSeed": "0", "objects": [CAT]}


def send_request(url, message=None, **headers):
    with requests.Session() as session:
        session.trust_env = False  # No proxy.
        return session.request("POST" if message else "GET", url, json=message, headers=headers)


def post_message(server, endpoint, message):
    return send_request(server.url.replace("/?", f"/api/{endpoint}?"), message)


def test_a_request_needs_the_token_a_loopback_host_and_no_other_origin(server):
    assert send_request(server.url, Origin=server.origin).status_code == 200
    assert send_request(server.url, Host="localhost:9000").status_code == 200
    for response in (
        send_request(server.origin),
        send_request(f"{server.origin}/?token=é"),
        send_request(f"{server.origin}/api/frame", FRAME),
        send_request(server.url, Host="localhost.example"),
        send_request(server.url, Origin="http://127.0.0.1:1"),
        send_request(server.url, Origin="null"),
    ):
        assert response.status_code == 403
    launch_url = server.create_launch_url()
    assert send_request(launch_url).url == server.url != launch_url
    assert send_request(launch_url).status_code == 403


def test_invalid_input_gets_its_cause(study, server):
    for changes, expected in (
        ({"caption": " "}, "the prompt is empty"),
        ({"caption": "a" * 501}, "the limit is 500"),
        ({"imageSeed": "-1"}, "imageSeed"),
        ({"synthesizer": "flta"}, "Did you mean 'flat'?"),
        ({"objects": [CAT] * 101}, "length <= 100"),
        ({"objects": [CAT | {"label": "cta"}]}, "Unknown label 'cta'"),
        ({"objects": [CAT | {"bbox": [0, 0, "nan", 1]}]}, "bbox"),
        ({"objects": [CAT | {"mask": [1, 2]}]}, "don't add up"),
    ):
        response = post_message(server, "frame", FRAME | changes)
        assert response.status_code == 400
        assert expected in response.json()["error"]
    with pytest.raises(InputError, match="already in use"):
        StudioServer(study, urlsplit(server.url).port)


def test_a_save_supersedes_only_the_corrections_that_its_page_showed(study, server):
    corrections = WorkspaceCorrections(study.root)
    prompt = {"id": corrections.prompts[1].id, "caption": "two boats"}

    def save_label(label, base):
        message = prompt | {"objects": [CAT | {"label": label}], "base": base}
        return post_message(server, "correction", message).json()

    def read_state():
        corrections = WorkspaceCorrections(study.root)
        (resolution,) = corrections.compute_status().resolutions
        return corrections.resolve_layouts()[0].things[0].label, len(resolution.conflicts)

    first_base = post_message(server, "layout", prompt).json()["base"]
    assert "Unknown label" in save_label("cta", first_base)["error"]
    assert not list(study.root.glob("data/sent/*"))
    save_label("dog", save_label("cat", first_base))
    assert read_state() == ("dog", 0)
    save_label("car", first_base)  # From a tab that was opened before those saves.
    assert read_state() == ("car", 1)

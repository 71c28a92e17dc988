"""What Prefect's server knows of past runs."""

import signal
from contextlib import contextmanager
from pathlib import Path

import psutil
import requests
from running import run_in_background, start_training, wait_until
from workspaces import run_command, run_workspace


@contextmanager
def dashboard(directory, **env):
    """Yields the API's address and its password."""
    with run_in_background(
        directory, "scenewright", "ui", "--no-browser", "--port", "0", **env
    ) as ui:
        address = ui.stdout.readline().split()[-1]
        password_path = Path(ui.stdout.readline().removeprefix("Password file: ").strip())
        listening = [
            c.laddr.ip for c in psutil.Process(ui.pid).net_connections() if c.status == "LISTEN"
        ]
        assert listening == ["127.0.0.1"]
        page = requests.get(f"{address}/runs", headers={"Accept": "text/html"}, timeout=60)
        assert "<html" in page.text
        yield f"{address}/api", password_path.read_text().strip()
        ui.send_signal(signal.SIGINT)
        assert ui.communicate()[1] == ""


def query_api(api, kind, **query):
    url, password = api
    auth = tuple(password.split(":"))
    response = requests.post(f"{url}/{kind}/filter", json=query, auth=auth, timeout=60)
    response.raise_for_status()
    return response.json()


def read_states(api, flow_run):
    tasks = query_api(api, "task_runs", flow_runs={"id": {"any_": [flow_run["id"]]}})
    return {task["name"]: task["state_name"] for task in tasks}


def test_every_past_stage_has_its_true_final_state(workspace, tmp_path):
    home = {"SCENEWRIGHT_HOME": str(tmp_path / "home")}
    (workspace / "data/metrics.json").unlink()
    (workspace / "data/prompts/bad.csv").write_text("no header\n")
    boxes_only = "--set=branches={layout: [], captions: [], styles: []}"
    run_workspace(workspace, boxes_only, "--set=boxes.lr=0.001", status=2, **home)
    with start_training(workspace, **home) as process:
        process.kill()

    with dashboard(tmp_path, **home) as api:
        failed, killed = query_api(api, "flow_runs", sort="START_TIME_ASC")
        assert (failed["state_name"], killed["state_name"]) == ("Failed", "Crashed")
        assert read_states(api, killed)["train_boxes@boxes"] == "Crashed"
        assert (
            read_states(api, failed).items()
            >= {
                "dataset": "Unchanged",
                "train_boxes@boxes": "Completed",
                "read_prompts": "Failed",
                "report": "Skipped",
            }.items()
        )
        assert any("step 6/6" in log["message"] for log in query_api(api, "logs"))
        assert "boxes.box_nll" in query_api(api, "artifacts")[0]["data"]


def test_a_given_server_is_used_and_can_start_the_deployment(workspace, tmp_path):
    home = {"SCENEWRIGHT_HOME": str(tmp_path / "home")}
    with dashboard(tmp_path, **home) as api:
        url, password = api
        env = {"PREFECT_API_URL": url, "PREFECT_HOME": str(tmp_path / "client"), **home}
        run_workspace(workspace, "read_prompts", "--force", **env)
        assert read_states(api, *query_api(api, "flow_runs"))["read_prompts"] == "Completed"

        (workspace / "data/report.html").unlink()
        serve = "scenewright", "serve", "--name", "study"
        with run_in_background(
            workspace, *serve, PREFECT_RUNNER_POLL_FREQUENCY="1", **env
        ) as served:
            wait_until(lambda: query_api(api, "deployments"))
            watch = "--watch", "--watch-interval", "1"
            client_env = {**env, "PREFECT_API_AUTH_STRING": password, "DO_NOT_TRACK": "1"}
            run_command("prefect", "deployment", "run", "scenewright/study", *watch, **client_env)
            served.terminate()
            assert password not in "".join(served.communicate()) + str(query_api(api, "logs"))
        assert (workspace / "data/report.html").exists()

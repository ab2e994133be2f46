"""What a script sees in a dry run, what it leaves behind, and how it fails."""

import http.server
import json
import os
import signal
import subprocess
import sys
import threading

import pytest
from dry_running import MODEL, TRAINFIT, cause_of, dry_run, plan_of, write_script
from manual import examples

MIB = 2**20
NEXT_LINE = MODEL.count("\n") + 1


def contents(folder):
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


@pytest.mark.parametrize(
    ("gpu", "seen"),
    [("t4", "2 (7, 5) False 14 40 cuda:0"), ("h100", "2 (9, 0) True 79 132 cuda:0")],
)
def test_the_script_sees_the_gpu_that_was_named(tmp_path, gpu, seen):
    write_script(
        tmp_path,
        """
        cuda = torch.cuda
        print(cuda.device_count(), cuda.get_device_capability(), cuda.is_bf16_supported(False),
              cuda.get_device_properties(0).total_memory >> 30,
              cuda.get_device_properties(0).multi_processor_count, step().device)
        """,
    )
    done = dry_run(tmp_path, options=f"--gpu {gpu} --gpus 2")
    assert seen in done.stderr
    assert plan_of(done)["job"]["gpus"] == 1


def test_only_what_is_on_the_gpu_counts_and_a_late_peak_is_seen(tmp_path):
    write_script(
        tmp_path,
        """
        on_host = torch.empty(100, 2**30, dtype=torch.uint8)
        step(), step()
        torch.empty(20, 2**28, device="cuda")
        """,
    )
    done = dry_run(tmp_path, options="--gpu t4")
    plan = plan_of(done)
    assert (done.returncode, plan["fit"]["verdict"]) == (1, "does_not_fit")
    assert 0 < plan["memory"]["peak_allocated_bytes"] - 20 * 2**30 < 40 * MIB


def test_an_endless_loop_is_stopped_and_its_outputs_are_those_of_a_plan(tmp_path):
    write_script(tmp_path, "while True: step().item()")
    plan = plan_of(dry_run(tmp_path, options="--gpu t4 --save-trace step --html page.html"))
    assert plan["fit"]["verdict"] == "fits"
    assert "was stopped there" in " ".join(plan["assumptions"])
    assert "stand-in" in " ".join(plan["assumptions"])
    assert "</html>" in (tmp_path / "page.html").read_text()
    again = subprocess.check_output([TRAINFIT, "plan", tmp_path / "step", "--gpu", "t4", "--json"])
    assert json.loads(again)["memory"] == plan["memory"]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("kept = []\nwhile True: step(); kept.append(model.weight.clone())", "Each step keeps"),
        ("model.forward = torch.nn.Linear(1024, 1024).forward; step()", "both the host and"),
        ("for batch in range(1, 999): step(batch)", "batches differ"),
    ],
)
def test_a_run_that_the_dry_run_may_not_stand_for_is_never_said_to_fit(tmp_path, code, reason):
    write_script(tmp_path, code)
    fit = plan_of(dry_run(tmp_path))["fit"]
    assert fit["verdict"] == "unknown"
    assert reason in fit["unknown_because"]


def test_an_evaluation_before_training_is_not_taken_for_a_step(tmp_path):
    write_script(
        tmp_path,
        """
        with torch.no_grad():
            model.eval()(torch.ones(7, 1024, device="cuda"))
        while True: step()
        """,
    )
    assert plan_of(dry_run(tmp_path))["fit"]["verdict"] == "fits"


def test_no_file_changes_though_the_script_sees_its_own_changes(tmp_path):
    (tmp_path / "output/checkpoint-1").mkdir(parents=True)
    for name in "output/checkpoint-1/weights", "train.log", "best.pt":
        (tmp_path / name).write_text("precious")
    write_script(
        tmp_path,
        """
        import logging, os, shutil, subprocess
        shutil.rmtree("output")
        os.mkdir("output")
        logging.basicConfig(filename="train.log", filemode="w")
        step(), step()
        torch.save(model.state_dict(), "output/last.pt")
        os.replace("output/last.pt", "best.pt")
        model.load_state_dict(torch.load("best.pt"))
        subprocess.run("rm train.log; echo done >output/done", shell=True, check=True)
        assert os.listdir("output") == ["done"]
        """,
    )
    (tmp_path / "launch.sh").write_text("set -e\necho start >>train.log\npython train.py\n")
    before = contents(tmp_path)
    assert "a save" in plan_of(dry_run(tmp_path, "sh", "launch.sh"))["assumptions"][0]
    assert contents(tmp_path) == before


@pytest.fixture
def hub():
    """Has one model's config, and notes every request."""
    config = b'{"model_type": "gpt2", "n_embd": 64, "n_head": 2, "n_layer": 1}'
    names = ("config.json", "model.safetensors")
    siblings = [{"rfilename": each} for each in names]
    revision = json.dumps({"id": "some/model", "sha": 40 * "a", "siblings": siblings}).encode()
    files = [{"type": "file", "path": each, "size": len(config), "oid": "1"} for each in names]
    tree = json.dumps(files).encode()
    requests = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def answer(self):
            requests.append(f"{self.command} {self.path}")
            body = {"config.json": config, "main": revision}.get(self.path.rpartition("/")[2], b"")
            body = tree if "/tree/" in self.path and "?recursive=true" in self.path else body
            found = bool(body)
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", 40 * "a")
            self.send_header("ETag", '"1"')
            self.send_header("X-Error-Code", "" if found else "EntryNotFound")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_the_hub_gives_a_config_and_no_weights_and_gets_nothing(tmp_path, hub):
    address, requests = hub
    online = {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": None, "HF_HOME": str(tmp_path / "home")}
    online |= {"HF_TOKEN": "hf_test", "HF_HUB_CACHE": None, "NO_PROXY": "127.0.0.1"}
    write_script(
        tmp_path,
        """
        import torch, trainfit, transformers
        model = transformers.AutoModelForCausalLM.from_pretrained("some/model")
        arguments = transformers.TrainingArguments("out", push_to_hub=True, hub_model_id="my/run")
        rows = 64 * [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}]
        trainer = transformers.Trainer(model, arguments, train_dataset=rows)
        trainer.add_callback(trainfit.TrainfitCallback())
        trainer.train()
        trainer.push_to_hub()
        model.push_to_hub("my/model")
        """,
        start="",
    )
    assert plan_of(dry_run(tmp_path, **online))["model"]["name"] == "model"
    assert "GET /some/model/resolve/main/config.json" in requests

    write_script(tmp_path, "import huggingface_hub as h; h.snapshot_download('some/model'); step()")
    assert plan_of(dry_run(tmp_path, **online))["fit"]["verdict"] == "fits"

    write_script(tmp_path, "import huggingface_hub as h; h.hf_hub_download('some/model', 'w.pt')")
    assert "downloads no weights" in cause_of(dry_run(tmp_path, **online))
    assert {each.split()[0] for each in requests} == {"GET", "HEAD"}
    assert not [each for each in requests if each.endswith((".safetensors", ".bin", ".pt"))]


def test_a_tracker_is_disabled_whatever_the_script_asks_for(tmp_path):
    (tmp_path / "wandb.py").write_text("def init(**given): print('wandb is', given['mode'])")
    write_script(tmp_path, "import wandb; wandb.init(mode='online'); step()")
    assert "wandb is disabled" in dry_run(tmp_path).stderr


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("step(), step(), {}['lr']", f"train.py:{NEXT_LINE}: KeyError: 'lr'"),
        ("model(torch.ones(2, 3).cuda())", f"train.py:{NEXT_LINE}: RuntimeError"),
        ("model.weight.nonzero()", f"train.py:{NEXT_LINE}: the size of aten.nonzero's result"),
        ("model.to('cuda:1')", f"train.py:{NEXT_LINE}: it uses cuda:1"),
        ("step(), step(), exit(7)", "exited with status 7"),
        ("step(), step(); import os; os.abort()", "killed by signal 6"),
        ("pass", "ended before any step"),
    ],
)
def test_a_run_that_fails_has_a_cause_and_no_plan(tmp_path, code, cause):
    write_script(tmp_path, code)
    assert cause in cause_of(dry_run(tmp_path))


def test_a_program_that_acts_elsewhere_is_not_called(tmp_path):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho submitted")
    (tmp_path / "sbatch").chmod(0o755)
    done = dry_run(tmp_path, "sh", "-c", "sbatch job.sh || true", PATH=f"{tmp_path}:/bin")
    assert "calls sbatch" in cause_of(done)
    assert "submitted" not in done.stderr


def test_of_the_ranks_that_a_script_starts_itself_only_the_first_runs(tmp_path):
    write_script(tmp_path, "torch.distributed.init_process_group('nccl'); step(), step()")
    launch = "for rank in 0 1 2; do WORLD_SIZE=3 RANK=$rank python train.py & done; wait"
    assert plan_of(dry_run(tmp_path, "sh", "-c", launch))["job"]["gpus"] == 3


def test_one_of_two_trainings_is_not_given_as_the_whole(tmp_path):
    write_script(tmp_path, "step(), step()")
    done = dry_run(tmp_path, "sh", "-c", "python train.py; python train.py")
    assert "trains more than once" in cause_of(done)


@pytest.mark.parametrize("start", ["export PYTHONPATH=src; python", "python -I"])
def test_a_script_that_has_its_own_search_path_is_followed(tmp_path, start):
    write_script(tmp_path, "step(), step()")
    done = dry_run(tmp_path, "sh", "-c", f"{start} train.py")
    assert plan_of(done)["fit"]["verdict"] == "fits"


def test_without_the_package_nothing_trains_and_the_remedy_is_given(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    (tmp_path / "torch.py").write_text("print('trained')")
    done = dry_run(tmp_path, "bare/bin/python", "-c", "import torch", PYTHONPATH=None)
    assert "bare/bin/python -m pip install" in cause_of(done)
    assert "trained" not in done.stderr


def test_an_interrupt_ends_it_with_no_plan_and_no_scratch(tmp_path):
    words = [TRAINFIT, "dry-run", "--gpu", "t4", "--", "sh", "-c", "echo begun; exec sleep 60"]
    variables = os.environ | {"TMPDIR": str(tmp_path)}

    def usual():  # a shell's background job would pass on an ignored Ctrl-C
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        words, stdout=subprocess.PIPE, env=variables, start_new_session=True, preexec_fn=usual
    ) as running:
        assert running.stdout.readline() == b"begun\n"
        os.killpg(running.pid, signal.SIGINT)
        assert (running.wait(30), running.stdout.read()) == (128 + signal.SIGINT, b"")
    assert not contents(tmp_path)


def test_the_manuals_commands_run(tmp_path):
    lines = (line.partition("  #")[0] for _, text in examples("sh") for line in text.splitlines())
    commands = {line.strip() for line in lines if line.startswith("trainfit dry-run")}
    assert commands
    write_script(tmp_path, "step(), step()")
    for command in commands:
        options, _, words = command.removeprefix("trainfit dry-run").partition(" -- ")
        assert plan_of(dry_run(tmp_path, *words.split(), options=options))["fit"]["verdict"]

"""Finding models on the Hub, against two servers on loopback. Usage: test_hub.py PROGRAM"""

import http.server
import pathlib
import resource
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import urllib.parse

PROGRAM = sys.argv.pop(1)
TOKEN = "hf_made_up"
CONFIG = b'{"model_type": "gpt2", "n_embd": 64, "n_layer": 2, "n_head": 2}'
requests = []
ports = []


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = urllib.parse.urlsplit(self.path).path.split("/")[2]  # a proxy gets whole URLs
        ports.append(self.server.server_port)
        requests.append(self.headers["Authorization"])
        time.sleep(2 * (name == "slow"))
        status, headers, body = {
            "moved": (302, {"Location": f"{ELSEWHERE}/a/plain/config.json"}, b""),
            "gated": (401, {"X-Error-Code": "GatedRepo"}, b""),
            "missing": (404, {}, b""),
            "busy": ([429, 503, 200][min(len(requests), 3) - 1], {}, CONFIG),
            "down": (500, {"Retry-After": "600"}, b""),
            "huge": (200, {}, b" " * (17 << 20)),
        }.get(name, (200, {}, CONFIG))
        try:
            self.send_response(status)
            for key, value in headers.items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # the client has reached a limit

    def log_message(self, *_):
        pass


def serve():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


ENDPOINT, ELSEWHERE = serve(), serve()


class Lookup(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = pathlib.Path(folder.name)
        requests.clear()

    def plan(self, name, status, words, before=None, **more):
        env = {"HF_ENDPOINT": ENDPOINT, "HF_HOME": str(self.home), "HF_TOKEN": TOKEN, **more}
        command = [PROGRAM, "plan", f"a/{name}", "--gpu", "h100"]
        done = subprocess.run(
            command, env=env, preexec_fn=before, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(words, done.stdout + done.stderr)
        self.assertNotIn(TOKEN, done.stdout + done.stderr)

    def test_the_token_stays_with_the_hub_and_the_config_is_kept(self):
        self.plan("moved", 0, "a/moved")
        self.plan("moved", 0, "a/moved", HF_HUB_OFFLINE="1")
        self.assertEqual(requests, [f"Bearer {TOKEN}", None])
        self.assertEqual([f.read_bytes() for f in self.home.rglob("*") if f.is_file()], [CONFIG])

    def test_huggingface_hubs_cache_comes_first(self):
        model = self.home / "other/models--a--local"
        for file, content in ("refs/main", b"abc"), ("snapshots/abc/config.json", CONFIG):
            (model / file).parent.mkdir(parents=True)
            (model / file).write_bytes(content)
        self.plan("local", 0, "a/local", HF_HUB_CACHE=str(model.parent))
        self.assertEqual(requests, [])

    def test_a_config_that_cannot_be_kept_leaves_no_part_of_it(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

        self.plan("plain", 0, "could not be kept", before=limit)
        self.assertEqual([f for f in self.home.rglob("*") if f.is_file()], [])

    def test_doctor_asks_nothing_and_shows_no_secret(self):
        endpoint = ENDPOINT.replace("//", f"//user:{TOKEN}@")
        env = {"HF_ENDPOINT": endpoint, "HF_HOME": str(self.home), "HF_TOKEN": TOKEN}
        for form in "--json", "--no-json":
            said = subprocess.check_output([PROGRAM, "doctor", form], env=env, text=True)
            self.assertIn("with your token", said)
            self.assertNotIn(TOKEN, said)
        self.assertEqual((requests, list(self.home.iterdir())), ([], []))

    def test_a_busy_hub_is_asked_again(self):
        self.plan("busy", 0, "a/busy")
        self.assertEqual(len(requests), 3)

    def test_a_proxy_is_used_unless_no_proxy_names_the_hub(self):
        self.plan("first", 0, "a/first", http_proxy=ELSEWHERE)
        self.plan("second", 0, "a/second", http_proxy=ELSEWHERE, no_proxy="127.0.0.1")
        self.assertEqual([f"http://127.0.0.1:{port}" for port in ports[-2:]], [ELSEWHERE, ENDPOINT])

    def test_each_failure_has_its_message(self):
        self.plan("gated", 2, "is gated")
        self.plan("missing", 2, "not found on the Hub")
        self.plan("plain", 2, "offline", HF_HUB_OFFLINE="1")
        self.plan("down", 3, "HTTP 500")
        self.plan("huge", 3, "limit of 16 MiB")
        self.plan("slow", 3, "Timeout", HF_HUB_DOWNLOAD_TIMEOUT="0.2")


unittest.main()

"""What each release offered is still there, and what it stored still opens.

Usage: test_compatibility.py BUILD
"""

import json
import pathlib
import re
import subprocess
import sys
import tempfile
import unittest

import interface

BUILD = pathlib.Path(sys.argv.pop(1)).resolve()
RELEASES = sorted(path.parent for path in pathlib.Path(__file__).parent.glob("*/interface.txt"))


def answer(*words):
    return json.loads(interface.output_of(BUILD, "trainfit", *words, "--json"))


def stored(path):
    return json.loads(path.read_text())


def figures(value, path=""):
    """Every number and flag, by its path. Sentences may be reworded."""
    if isinstance(value, list | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {p: v for key, item in items for p, v in figures(item, f"{path}.{key}").items()}
    return {path: value} if isinstance(value, int | float) else {}


class Release:
    def assert_figures_kept(self, then, now):
        now = figures(now)
        self.assertTrue(figures(then))
        for path, value in figures(then).items():
            self.assertAlmostEqual(now.get(path), value, delta=abs(value) * 1e-9, msg=path)

    def test_nothing_has_left_the_interface(self):
        released = set((self.folder / "interface.txt").read_text().splitlines())
        self.assertEqual(sorted(released - interface.facts(BUILD)), [])

    def test_records_give_the_report_that_they_gave(self):
        for name in ("run", "regions"):
            then = stored(self.folder / f"{name}-report.json")
            self.assert_figures_kept(then, answer("report", self.folder / f"{name}.jsonl"))

    def test_a_plan_and_a_fit_are_compared_by_their_own_figures(self):
        plans = {
            "plan.json": stored(self.folder / "plan.json"),
            "fit.json": stored(self.folder / "fit.json")["candidates"][0]["plan"],
        }
        for name, plan in plans.items():
            report = answer("report", self.folder / "regions.jsonl", "--plan", self.folder / name)
            memory, step = (report["comparison"][key] for key in ("memory_bytes", "step_seconds"))
            self.assertEqual(memory["predicted"], plan["memory"]["peak_device_bytes"])
            self.assertAlmostEqual(step["predicted"], plan["speed"]["step_seconds"])

    def test_a_trace_is_read_whole(self):
        trace = self.folder / "step.trace"
        with tempfile.TemporaryDirectory() as folder:
            again = pathlib.Path(folder) / "again.trace"
            plan = answer("plan", trace, "--gpu", "t4", "--save-trace", again)
            then, now = (list(map(json.loads, p.read_text().splitlines())) for p in (trace, again))
        self.assert_figures_kept(then[1:], now[1:])
        self.assertEqual(plan["fit"]["verdict"], "fits")
        self.assertEqual(plan["model"]["trainable_parameters"], then[1]["trainable_parameters"])

    def test_a_profile_gives_its_rates_and_its_correction(self):
        profile = self.folder / "profile.json"
        speed = answer("plan", "gpt2", "--profile", profile)["speed"]
        self.assertTrue(speed["calibrated"])
        self.assertAlmostEqual(speed["correction"], stored(profile)["correction"]["factor"])

    def test_a_newer_file_is_refused_by_name(self):
        record = self.folder / "run.jsonl"
        readers = {
            "plan.json": ("plan", ["report", record, "--plan"]),
            "fit.json": ("fit", ["report", record, "--plan"]),
            "step.trace": ("trace", ["plan"]),
            "run.jsonl": ("record", ["report"]),
            "profile.json": ("profile", ["plan", "gpt2", "--profile"]),
        }
        for name, (kind, words) in readers.items():
            text = (self.folder / name).read_text()
            with tempfile.TemporaryDirectory() as folder:
                newer = pathlib.Path(folder) / name
                newer.write_text(re.sub(r'"version": ?\d+', '"version":99', text))
                self.assert_refused([*words, newer], f"{name}.*version 99 of trainfit-{kind} is")

    def test_a_result_is_not_taken_for_a_model(self):
        for kind in ("calibration", "plan", "profile"):
            self.assert_refused(["plan", self.folder / f"{kind}.json"], f"a trainfit-{kind} file")

    def assert_refused(self, words, pattern):
        done = subprocess.run([BUILD / "trainfit", *words], capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertRegex(done.stderr, pattern)


def load_tests(loader, tests, pattern):
    assert RELEASES
    for folder in RELEASES:
        case = type(folder.name, (Release, unittest.TestCase), {"folder": folder})
        tests.addTests(loader.loadTestsFromTestCase(case))
    return tests


if __name__ == "__main__":
    unittest.main()

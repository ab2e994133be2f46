"""The examples in the README and docs/, for the tests that run them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    """Each block of that language, in order, after the name of its page."""
    return [
        (page.name, text)
        for page in PAGES
        for marked, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
        if marked == language
    ]

"""Unpacks a project's source release from PyPI, if it has one: NAME==VERSION FOLDER."""

import io
import re
import sys
import tarfile
import urllib.parse
import urllib.request


def main() -> None:
    name, _, version = sys.argv[1].partition("==")
    index = f"https://pypi.org/simple/{name}/"
    with urllib.request.urlopen(index) as page:
        links = re.findall(rf'href="([^"#]*-{re.escape(version)}\.tar\.gz)', page.read().decode())
    for link in links:
        with urllib.request.urlopen(urllib.parse.urljoin(index, link)) as download:
            packed = io.BytesIO(download.read())
        with tarfile.open(fileobj=packed) as archive:
            archive.extractall(sys.argv[2], filter="data")


if __name__ == "__main__":
    main()

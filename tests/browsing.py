"""`seat serve` as a process, and Chromium to look at it."""

import json
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support import SEAT

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def serving(*arguments, **options):
    """Gives the process, with its `address`."""
    command = [*SEAT, "serve", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as server:
        try:
            server.address = json.loads(server.stdout.readline())["address"]
            yield server
        finally:
            server.terminate()


@contextmanager
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)

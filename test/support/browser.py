"""Runs a script in a page, in headless Chromium."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")

# Goes first, so that it also hears of errors in the page's own scripts.
PROLOGUE = """<script>
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((each) => each.textContent);
const click = (selector, text = "") =>
  all(selector).find((each) => each.textContent.includes(text)).click();
</script>"""

EPILOGUE = """<script>
{ let result = null;
  try { result = (() => { %s })(); } catch (error) { errors.push(error.stack); }
  document.documentElement.dataset.outcome = JSON.stringify({ result, errors }); }
</script>"""


def evaluate(page: Path, script: str, *options: str) -> Any:
    """What `script`, a function's body, returns. Any error in the page is an AssertionError."""
    driven = page.with_name("driven.html")
    text = page.read_text().replace("<head>", "<head>" + PROLOGUE, 1)
    driven.write_text(text + EPILOGUE % script)
    # Chromium's sandbox does not start as root, which CI often is.
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1500,900", "--dump-dom"]
    profile = f"--user-data-dir={page.with_name('profile')}"
    command = [str(CHROMIUM), *flags, profile, *options, driven.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    found = re.search(r'data-outcome="([^"]*)"', dom)
    assert found, "the script did not run"
    outcome = json.loads(html.unescape(found[1]))
    assert outcome["errors"] == []
    return outcome["result"]

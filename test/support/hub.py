"""Pretrained files from Hugging Face, which keeps them in the user's cache folder."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download


def download(repository: str, file: str) -> Path:
    """Skips the test if the file cannot be had."""
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # the HTTP client's own errors share no base with the hub's
        pytest.skip(f"cannot download {file} of {repository}: {error}")

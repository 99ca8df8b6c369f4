"""Starts a private Ray instance, or joins a cluster."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from ..settings.errors import UserError

OBJECT_STORE_BYTES = 200 * 2**20  # only genotypes and losses pass through it
MAX_TEMP_PATH = 20  # Ray's socket paths must stay within about 104 bytes
TOKEN = secrets.token_hex(32)  # Ray reads a process's token once


def _private_environment(home: Path) -> dict[str, str]:
    # Ray asks cloud-metadata addresses who hosts it, even with statistics off, unless HOME holds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    caches = {"XDG_CACHE_HOME": str(Path.home() / ".cache"), "TRITON_HOME": str(Path.home())}
    return {
        **{name: path for name, path in caches.items() if name not in os.environ},
        "PYTHONUSERBASE": site.getuserbase(),
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every port on loopback, on Linux too; read at import
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": TOKEN,
    }


@contextmanager
def ray_session(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """Without an address, Ray listens on loopback only, contacts nothing, and leaves nothing behind."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_COLOR_PREFIX="0"))
        options = {}
        if address is None:
            parent = None if len(tempfile.gettempdir()) <= MAX_TEMP_PATH else "/tmp"
            home = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="nas", dir=parent, ignore_cleanup_errors=True)
            )
            os.environ.update(_private_environment(Path(home)))
            options = {
                "num_cpus": cpus,
                "include_dashboard": False,
                "object_store_memory": OBJECT_STORE_BYTES,
                "_temp_dir": home,
            }
        import ray

        stack.callback(ray.shutdown)
        try:
            ray.init(address or "local", logging_level=logging.ERROR, **options)  # type: ignore[arg-type]
        except (ConnectionError, ValueError) as error:
            raise UserError(f"Ray could not start or connect: {error}") from None
        yield

"""The mirror, proxies and certificates that the user has set for conda or mamba."""

import os
from pathlib import Path
from typing import Any, Self

import msgspec

from pytest_cudalink.errors import CudalinkError

CHANNEL = "conda-forge"

# A later file overrides an earlier one.
_FILES = (
    "/etc/conda/.condarc",
    "/etc/conda/condarc",
    "$CONDA_ROOT/.condarc",
    "~/.config/conda/.condarc",
    "$XDG_CONFIG_HOME/conda/.condarc",
    "~/.conda/.condarc",
    "~/.condarc",
    "~/.mambarc",
    "$CONDA_PREFIX/.condarc",
    "$CONDARC",
    "$MAMBARC",
)
_VARIABLES = {"channel_alias": "CONDA_CHANNEL_ALIAS", "ssl_verify": "CONDA_SSL_VERIFY"}
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


class Condarc(msgspec.Struct):
    channel_alias: str | None = None
    channels: list[str] | None = None
    custom_channels: dict[str, str] | None = None
    proxy_servers: dict[str, str | None] | None = None
    ssl_verify: bool | str | None = None

    @classmethod
    def load(cls) -> Self:
        settings: dict[str, Any] = {}
        for name in _FILES:
            path = Path(os.path.expandvars(name)).expanduser()
            try:
                if os.path.isfile(path):
                    found = msgspec.yaml.decode(path.read_bytes(), type=cls | None) or cls()
                    settings |= {
                        k: v for k, v in msgspec.structs.asdict(found).items() if v is not None
                    }
            except (OSError, msgspec.DecodeError) as error:
                raise CudalinkError(f"cannot read {path}: {error}") from None
        settings |= {key: os.environ[name] for key, name in _VARIABLES.items() if os.getenv(name)}
        return cls(**settings)

    @property
    def channel(self) -> str:
        """conda-forge, or the URL of its mirror."""
        listed = [url for url in self.channels or () if url.rstrip("/").endswith(f"/{CHANNEL}")]
        base = (self.custom_channels or {}).get(CHANNEL) or self.channel_alias
        url = listed[0] if listed else f"{base.rstrip('/')}/{CHANNEL}" if base else CHANNEL
        return os.path.expandvars(url)

    @property
    def verifies(self) -> bool:
        return str(self.ssl_verify).lower() not in ("false", "no", "off", "0")

    @property
    def variables(self) -> dict[str, str]:
        """These settings, as the variables that rattler's HTTP client reads."""
        proxies = self.proxy_servers or {}
        found = {
            f"{key.upper()}_PROXY": url for key in ("http", "https") if (url := proxies.get(key))
        }
        named = [self.ssl_verify, *map(os.getenv, _BUNDLE_VARIABLES)]
        for path in (os.path.expanduser(name) for name in named if isinstance(name, str)):
            if os.path.exists(path):
                return found | {"SSL_CERT_DIR" if os.path.isdir(path) else "SSL_CERT_FILE": path}
        return found

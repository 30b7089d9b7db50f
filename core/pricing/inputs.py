"""The inputs that determine prices. Every sync checks them, so genai-prices is not imported."""

import os
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from msgspec import Struct, field

from unspool.core.common.files import get_file_signature
from unspool.core.config.paths import Store
from unspool.core.config.settings import PriceSetting, Settings


class PriceInputs(Struct):
    """Everything that rates depend on. They are looked up again when any field changes."""

    library_version: str = ""
    # The file signature of the downloaded price table; empty if none was downloaded.
    download_signature: tuple[int, ...] = field(default=(), name="download_stamp")
    overrides: list[PriceSetting] = []


@cache
def get_library_version() -> str:
    """Return the installed version of genai-prices, from the name of its `.dist-info` directory.

    Importing `importlib.metadata` instead would add tens of milliseconds to every sync.
    """
    spec = PathFinder.find_spec("genai_prices")
    if spec and spec.origin:
        for name in os.listdir(Path(spec.origin).parent.parent):
            if name.startswith("genai_prices-") and name.endswith(".dist-info"):
                return name.removeprefix("genai_prices-").removesuffix(".dist-info")
    return "unknown"


def get_download_path(store: Store) -> Path:
    """Return the path of the downloaded price table.

    It includes the library's version, so that an upgrade switches to the newer bundled table.
    """
    return store.caches / f"prices-{get_library_version()}.json"


def get_price_inputs(store: Store, settings: Settings) -> PriceInputs:
    """Return the current price inputs."""
    return PriceInputs(
        library_version=get_library_version(),
        download_signature=get_file_signature(get_download_path(store)),
        overrides=settings.prices,
    )

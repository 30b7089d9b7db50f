"""The download of a newer price table, for `unspool prices --refresh`."""

import httpx2
from genai_prices.update_prices import DEFAULT_UPDATE_URL

from unspool.core.common.files import write_atomically
from unspool.core.config.paths import Store
from unspool.core.errors import UnspoolError
from unspool.core.pricing.genai_worker import parse_price_table
from unspool.core.pricing.inputs import get_download_path

_TIMEOUT_SECONDS = 30
_MAX_TABLE_BYTES = 50_000_000


def download_price_table(store: Store, url: str | None) -> None:
    """Download the table at `url`, or at genai-prices' URL, and save it only if it is valid."""
    url = url or DEFAULT_UPDATE_URL
    try:
        content = _fetch_content(url)
        parse_price_table(content)
    # httpx2 raises ImportError if the environment names a SOCKS proxy, which needs an extra.
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ImportError) as error:
        raise _build_download_error(url, "the request failed", error) from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise _build_download_error(url, "the response is not a price table", error) from None
    store.create_home()
    write_atomically(get_download_path(store), content)


def _fetch_content(url: str) -> bytes:
    content = bytearray()
    with httpx2.stream(
        "GET",
        url,
        headers={"User-Agent": "unspool"},
        timeout=_TIMEOUT_SECONDS,
        follow_redirects=True,
    ) as response:
        for chunk in response.raise_for_status().iter_bytes():
            content += chunk
            if len(content) > _MAX_TABLE_BYTES:
                raise ValueError(f"it is larger than {_MAX_TABLE_BYTES // 10**6} MB")
    return bytes(content)


def _build_download_error(url: str, cause: str, error: Exception) -> UnspoolError:
    detail = str(error).partition("\n")[0]
    return UnspoolError(f"cannot download {url}: {cause} ({detail}); prices are unchanged")

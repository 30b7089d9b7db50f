"""The HTTP API: read-only JSON routes behind a bearer token."""

import hmac
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from unspool.core.api.client import Client, encode_json
from unspool.core.api.types import Page, SessionDetail
from unspool.core.common.json_values import Record
from unspool.core.errors import AmbiguousId, BadInput, NoSuchSession, UnspoolError
from unspool.core.secrets.masking import mask_text

_STATUS_BY_ERROR_TYPE = {NoSuchSession: 404, AmbiguousId: 409, BadInput: 400}
_RESPONSE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class _QueryParameters(Struct):
    """The query parameters of all routes."""

    project_path: str | None = None
    q: str = ""
    limit: Annotated[int, Meta(ge=0, le=1000)] = 50
    offset: Annotated[int, Meta(ge=0, le=10**7)] = 0
    max_tokens: Annotated[int, Meta(le=10**6)] = 500
    outputs: bool = False


_PARAMETER_TYPES = {field.name: field.type for field in msgspec.structs.fields(_QueryParameters)}


def create_http_app(client: Client, token: str) -> Starlette:
    """Return the application that serves `client` to requests with the bearer `token`."""
    handlers: dict[str, Callable[..., Any]] = {
        "/api/sessions": _list_sessions,
        "/api/sessions/{id}": _get_session,
        "/api/sessions/{id}/summary": _get_summary,
        "/api/search": _search_history,
    }
    return Starlette(
        routes=[
            Route(path, _create_endpoint(client, handler)) for path, handler in handlers.items()
        ],
        middleware=[
            # Prevents DNS rebinding: such a page still sends its own host name.
            Middleware(TrustedHostMiddleware, ["127.0.0.1", "localhost"], www_redirect=False),
            Middleware(_BearerTokenMiddleware, token),
        ],
        exception_handlers={HTTPException: _convert_http_exception},
    )


def _list_sessions(client: Client, parameters: _QueryParameters) -> Record:
    page = client.sessions(
        parameters.project_path,
        query=parameters.q,
        limit=parameters.limit,
        offset=parameters.offset,
    )
    return _serialize_page(page, items_key="sessions")


def _get_session(client: Client, parameters: _QueryParameters, id: str) -> SessionDetail:
    thread_id = client.info(id, project=parameters.project_path).id
    return client.session(thread_id, outputs=parameters.outputs)


def _get_summary(client: Client, parameters: _QueryParameters, id: str) -> Record:
    summary = client.summary(id, max_tokens=parameters.max_tokens, project=parameters.project_path)
    return {"summary": summary}


def _search_history(client: Client, parameters: _QueryParameters) -> Record:
    if not parameters.q.strip():
        raise BadInput("parameter 'q' is missing or empty; expected a search query")
    page = client.search(
        parameters.q, parameters.project_path, limit=parameters.limit, offset=parameters.offset
    )
    return _serialize_page(page, items_key="hits")


def _serialize_page(page: Page[Any], items_key: str) -> Record:
    return {items_key: page.items, "total": page.total, "next_offset": page.next_offset}


def _create_endpoint(client: Client, handler: Callable[..., Any]) -> Callable[[Request], Response]:
    """Return an endpoint that validates the query, calls `handler`, and encodes the result."""

    def respond_to_request(request: Request) -> Response:
        try:
            parameters = _parse_query_parameters(request.query_params)
            return _build_json_response(handler(client, parameters, **request.path_params))
        except (UnspoolError, OSError) as error:
            return _build_error_response(str(error), _get_error_status(error))

    return respond_to_request


def _parse_query_parameters(query: Mapping[str, str]) -> _QueryParameters:
    values = {}
    for name, text in query.items():
        if name not in _PARAMETER_TYPES:
            expected_names = ", ".join(_PARAMETER_TYPES)
            raise BadInput(f"unknown parameter {name!r}; expected one of: {expected_names}")
        try:
            values[name] = msgspec.convert(text, _PARAMETER_TYPES[name], strict=False)
        except msgspec.ValidationError as error:
            raise BadInput(f"invalid value {text!r} for parameter {name!r}: {error}") from None
    return _QueryParameters(**values)


def _get_error_status(error: Exception) -> int:
    for error_type, status in _STATUS_BY_ERROR_TYPE.items():
        if isinstance(error, error_type):
            return status
    return 500


def _build_json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(
        encode_json(value),
        status_code=status,
        headers={**_RESPONSE_HEADERS, **(headers or {})},
        media_type="application/json",
    )


def _build_error_response(
    message: str, status: int, headers: Mapping[str, str] | None = None
) -> Response:
    """Return an error as JSON. `message` can quote a transcript, so it is masked."""
    return _build_json_response({"error": mask_text(message)}, status, headers)


def _convert_http_exception(_request: Request, error: Any) -> Response:
    return _build_error_response(error.detail, error.status_code, error.headers)


class _BearerTokenMiddleware:
    """Respond with status 401 to every request that lacks the token."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(token.encode("latin-1"), self._token):
            await self._app(scope, receive, send)
            return
        response = _build_error_response(
            "missing or invalid bearer token; expected the token of `unspool serve`",
            status=401,
            headers={"WWW-Authenticate": "Bearer"},
        )
        await response(scope, receive, send)

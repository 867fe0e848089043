"""JSON replies, and the HTTP status of each error."""

from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from streamfit.ledger.snapshots import UnknownSnapshotError
from streamfit.store.errors import NotLearnedError
from streamfit_client import errors

_STATUSES: dict[type[Exception], int] = {
    errors.UnknownModelError: 404,
    UnknownSnapshotError: 404,
    errors.ConflictError: 409,
    errors.InvalidSpecError: 422,
    errors.InvalidSampleError: 422,
    errors.BacklogFullError: 429,
    errors.StoredFormatError: 500,
    NotLearnedError: 504,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


def failure(error: Exception) -> Json:
    status, cause, headers = _explain(error)
    return Json({"error": cause}, status, {**_HEADERS.get(status, {}), **headers})


async def on_error(_: Request, error: Exception) -> Json:
    return failure(error)


def _explain(error: Exception) -> tuple[int, str, Mapping[str, str]]:
    match error:
        case errors.HTTPError() if error.status:
            return error.status, str(error), {}
        case errors.StreamfitError():
            return (
                next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503),
                str(error),
                {},
            )
        case HTTPException():
            return error.status_code, error.detail.lower(), error.headers or {}
        case RequestValidationError():
            return 422, "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()), {}
    return 500, "the server failed on this request; its log has the cause", {}

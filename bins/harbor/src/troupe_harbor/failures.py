"""Maps a failed run to a Harbor error, which decides whether a trial is retried or discounted."""

import json
import re

from harbor.agents.installed import base

_ERROR_PATTERNS: list[tuple[str, type[base.NonZeroAgentExitCodeError]]] = [
    (r"\(HTTP 402\)|quota|credit balance|insufficient balance", base.ApiUsageLimitError),
    (r"\(HTTP 40[13]\)", base.AgentAuthenticationError),
    (r"\(HTTP 404\)", base.ModelNotFoundError),
    (r"\(HTTP 429\)", base.ApiRateLimitError),
    (r"\(HTTP (503|529)\)", base.ApiOverloadedError),
    (r"\(HTTP 5\d\d\)", base.ApiInternalServerError),
    (r"the response broke off", base.ApiConnectionClosedError),
    (r"cannot reach", base.NetworkConnectionError),
    (r"\(HTTP \d+\)|\(gave up after", base.UnknownApiError),
]


def failure(exit_code: int, result: str) -> base.NonZeroAgentExitCodeError:
    """`result` is the output of `troupe exec -o json`. The model's own text is never matched."""
    try:
        message = str(json.loads(result)["message"])
    except (ValueError, KeyError):
        message = "it gave no result; see troupe.log"
    kinds = (
        kind for pattern, kind in _ERROR_PATTERNS if re.search(pattern, message, re.IGNORECASE)
    )
    kind = next(kinds, base.NonZeroAgentExitCodeError)
    return kind(f"troupe exited with {exit_code}: {message}")

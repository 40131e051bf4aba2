"""Metadata-routing requests as plain data.

scikit-learn keeps them in private classes, whose layout differs between versions and
which refer to the estimator that they were first set on, training rows included.
"""

from typing import Any

REQUEST_ATTRIBUTE = "_metadata_request"

# Method name -> metadata name -> True, False, None or an alias.
Requests = dict[str, dict[str, bool | str | None]]


def export_requests(request: Any) -> Requests:
    """Return what the user set with the `set_<method>_request` methods."""
    exported = {}
    for method, part in vars(request).items():
        if getattr(part, "method", None) != method:
            continue
        # Since 1.10 an explicit None differs from the default, which may be automatic.
        explicit = getattr(part, "_explicit_requests", ())
        chosen = {
            name: alias
            for name, alias in part.requests.items()
            if alias is not None or name in explicit
        }
        if chosen:
            exported[method] = chosen
    return exported


def import_requests(estimator: Any, requests: Requests) -> None:
    """Set exported requests, whether or not routing is enabled at the moment."""
    request = estimator._get_metadata_request()
    for method, chosen in requests.items():
        for name, alias in chosen.items():
            getattr(request, method).add_request(param=name, alias=alias)
    setattr(estimator, REQUEST_ATTRIBUTE, request)

"""The route table and its handler. A successful form redirects, and a failed one renders its page again."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from aiohttp import web

from common.admin.console import actions, lookups, views
from common.admin.console.context import ActionResult, RequestContext
from common.admin.console.forms import Form, InvalidFormError
from common.admin.console.render import render_page
from common.admin.operations.senders import IssuedCode
from common.errors import UserFacingError
from common.secrets import redact_secrets
from common.state.database import Database, open_database
from common.state.paths import StatePaths

# live.js sends this header with each poll: `typing` if the user typed since the last poll, else `idle`.
LIVE_UPDATE_HEADER = "Live-Update"


class Route(NamedTuple):
    template_name: str
    view: Callable[[RequestContext], views.TemplateVariables]
    actions: Mapping[str, Callable[[RequestContext], ActionResult]] = {}  # Keyed by the form's `do` field.


_PAIRING_ACTIONS = {"pair": actions.issue_pairing_code, "unpair": actions.remove_sender}
ROUTES = {
    "/": Route(
        "overview",
        views.load_overview,
        {"switch": actions.set_switch, "set": actions.update_settings, **_PAIRING_ACTIONS},
    ),
    "/bindings/{id}": Route(
        "binding",
        views.load_binding,
        {
            "save": actions.save_binding,
            "remove": actions.remove_binding,
            "enable": actions.set_binding_enabled,
            "remove-schedule": actions.remove_schedule,
            "remove-note": actions.remove_note,
            **_PAIRING_ACTIONS,
        },
    ),
    "/tokens": Route("tokens", views.load_token_list),
    "/tokens/{id}": Route(
        "token", views.load_token, {"save": actions.save_token, "remove": actions.remove_token}
    ),
    "/providers": Route("providers", views.load_provider_list),
    "/providers/{id}": Route(
        "provider", views.load_provider, {"save": actions.save_provider, "remove": actions.remove_provider}
    ),
    "/personas": Route(
        "personas",
        views.load_persona_list,
        {"import": actions.import_personas, "remove": actions.remove_skill},
    ),
    "/personas/{id}": Route(
        "persona", views.load_persona, {"save": actions.save_persona, "remove": actions.remove_persona}
    ),
    "/audit": Route("audit", views.load_audit_trail),
    "/doctor": Route("doctor", views.load_doctor_results),
    "/settings": Route("settings", views.load_settings, {"set": actions.update_settings}),
}


class PageHandler:
    """Handles page requests with blocking calls.

    Every request opens the database again, so a restore or a key rotation takes effect immediately.
    """

    def __init__(self, paths: StatePaths, root_path: str) -> None:
        self._paths = paths
        self._root_path = root_path
        self._issued_codes: dict[int, IssuedCode] = {}
        self._flash_results: dict[str, ActionResult] = {}  # Keyed by path. Its next page load shows it once.

    def handle_get(self, route: Route, request: web.Request) -> web.Response:
        flash = None if LIVE_UPDATE_HEADER in request.headers else self._flash_results.pop(request.path, None)
        return self._render_route(route, request, Form(), flash=flash)

    def handle_post(self, route: Route, request: web.Request, form: Form) -> web.Response:
        if not (action := route.actions.get(form["do"])):
            raise InvalidFormError("This page has no such form. Reload it.")
        try:
            with open_database(self._paths) as database:
                result = action(self._build_context(database, request, form))
        except UserFacingError as error:
            return self._render_route(route, request, form, error_message=redact_secrets(str(error)))
        path = request.path if result.redirect_path is None else self._root_path + result.redirect_path
        self._flash_results[path] = replace(result, warnings=list(map(redact_secrets, result.warnings)))
        return web.Response(status=303, headers={"Location": path})

    def handle_model_list(self, form: Form) -> web.Response:
        """Return the suggestions for a model field. Saving the form reports any error."""
        with suppress(UserFacingError), open_database(self._paths) as database:
            return web.json_response(lookups.fetch_model_ids(database, form))
        return web.json_response([])

    def _render_route(
        self,
        route: Route,
        request: web.Request,
        form: Form,
        *,
        flash: ActionResult | None = None,
        error_message: str = "",
    ) -> web.Response:
        with open_database(self._paths) as database:
            view_variables = route.view(self._build_context(database, request, Form()))
        base_variables = {
            "root_path": self._root_path,
            "form": form,
            "flash": flash,
            "error_message": error_message,
        }
        return render_page(
            422 if error_message else 200, route.template_name, base_variables | view_variables
        )

    def _build_context(self, database: Database, request: web.Request, form: Form) -> RequestContext:
        return RequestContext(
            database=database,
            record_id=request.match_info.get("id", ""),
            query=request.query,
            form=form,
            is_live_update=LIVE_UPDATE_HEADER in request.headers,
            issued_codes=self._issued_codes,
        )

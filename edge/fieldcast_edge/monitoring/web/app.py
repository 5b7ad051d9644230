"""Construction of the Flask application, and the checks and headers that apply to every request."""

import hashlib
import secrets
from datetime import timedelta
from importlib.resources import files

from flask import Flask, Response, flash, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import HTTPException, Unauthorized

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.monitoring.web import actions, api, pages
from fieldcast_edge.monitoring.web.access import HostValidator, PasswordChecker, check_csrf_token
from fieldcast_edge.monitoring.web.context import Dashboard, render_page

_MAX_REQUEST_BYTES = 16 * 1024
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def create_app(dashboard: Dashboard) -> Flask:
    """Create the WSGI application."""
    static_directory = files("fieldcast_edge.monitoring").joinpath("static")
    app = Flask(__name__, static_folder=str(static_directory))
    app.extensions["fieldcast"] = dashboard
    app.config.update(
        SECRET_KEY=_derive_session_key(dashboard.password),
        SESSION_COOKIE_NAME="fieldcast_session",
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=timedelta(days=90),
        MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES,
    )
    hosts = HostValidator(dashboard.allowed_hosts)

    @app.before_request
    def check_host() -> ResponseReturnValue | None:
        if hosts.is_allowed(request.headers.get("Host", "")):
            return None
        message = "This host name is not allowed. Use the IP address, or add --allow-host NAME.\n"
        return Response(message, 400, mimetype="text/plain")

    if dashboard.password is not None:
        _add_login(app, PasswordChecker(dashboard.password))

    @app.before_request
    def check_form() -> None:
        if request.method == "POST":
            check_csrf_token()

    for blueprint in (pages.blueprint, actions.blueprint, api.blueprint):
        app.register_blueprint(blueprint)
    app.after_request(_add_headers)
    app.register_error_handler(HTTPException, _render_http_error)
    app.register_error_handler(FieldcastError, _render_state_error)
    return app


def _derive_session_key(password: str | None) -> bytes:
    """Derive the key from the password, so that logins last through restarts until it changes."""
    if password is None:
        return secrets.token_bytes()
    return hashlib.pbkdf2_hmac("sha256", password.encode(), b"fieldcast session", 200_000)


def _add_login(app: Flask, checker: PasswordChecker) -> None:
    @app.before_request
    def require_login() -> ResponseReturnValue | None:
        if session.get("is_authenticated") or request.endpoint in ("log_in", "static"):
            return None
        if credentials := request.authorization:
            if checker.check_password(credentials.token or credentials.password or ""):
                return None
        elif request.blueprint != api.blueprint.name:
            next_path = request.full_path.removesuffix("?") if request.method == "GET" else None
            return redirect(url_for("log_in", next=next_path), 303)
        raise Unauthorized(
            "Send the dashboard's password by basic or bearer authentication.",
            www_authenticate=WWWAuthenticate("basic", {"realm": "fieldcast"}),
        )

    @app.route("/login", methods=["GET", "POST"])
    def log_in() -> ResponseReturnValue:
        if request.method != "POST":
            return render_page("login.html")
        if not checker.check_password(request.form.get("password", "")):
            flash("The password is incorrect.", "error")
            return render_page("login.html"), 403
        session.clear()
        session["is_authenticated"], session.permanent = True, True
        return actions.redirect_locally(request.args.get("next", ""))

    @app.post("/logout")
    def log_out() -> ResponseReturnValue:
        session.clear()
        return redirect(url_for("log_in"), 303)


def _add_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _render_http_error(error: HTTPException) -> ResponseReturnValue:
    page = render_page("message.html", title=error.name, message=error.description)
    return page, error.code or 500, error.get_headers()


def _render_state_error(error: FieldcastError) -> ResponseReturnValue:
    """Explain a missing or unreadable database, which is normal before the daemon's first start."""
    if request.blueprint == api.blueprint.name:
        return {"ok": False, "running": False, "attention": [str(error)]}, 503
    return render_page("no_state.html", message=str(error))

"""An OpenID Connect provider on loopback."""

import hashlib
import os
import threading
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from operator import attrgetter
from unittest.mock import patch

import flask
import httpx
import jinja2
import oidc_provider_mock
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from oidc_provider_mock._app import OpenIDCode
from werkzeug.serving import make_server

SECRET = "the-consoles-own-secret"


class Provider:
    def __init__(self):
        app = oidc_provider_mock.app(require_nonce=True)
        # Its own frame fetches a style sheet from the internet.
        frame = jinja2.DictLoader({"_base.html": "<!doctype html>{% block content %}{% endblock %}"})
        app.jinja_env.loader = jinja2.ChoiceLoader([frame, app.jinja_env.loader])
        app.before_request(self._check_client)
        app.after_request(self._alter)
        self.server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url, self.challenge, self.alter_tokens = f"http://127.0.0.1:{self.server.server_port}", None, None
        self.claims = {}

    def _check_client(self):
        """The library checks neither PKCE nor, for a client that it has not registered, the secret."""
        request = flask.request
        if request.path == "/oauth2/authorize":
            self.challenge = request.args["code_challenge_method"], request.args["code_challenge"]
        if request.path == "/oauth2/token":
            digest = urlsafe_b64encode(hashlib.sha256(request.form["code_verifier"].encode()).digest())
            if self.challenge != ("S256", digest.decode().rstrip("=")):
                return {"error": "invalid_grant"}, 400
            if request.authorization.password != SECRET:
                return {"error": "invalid_client"}, 401
        return None

    def _alter(self, response):
        if self.alter_tokens and flask.request.path == "/oauth2/token":
            return flask.jsonify(self.alter_tokens(response.json))
        return response

    def definition(self, **keys):
        return {"issuer": self.url, "client_id": "qjs", "client_secret": SECRET, **keys}

    def call(self, method, address, **options):
        with httpx.Client(base_url=self.url, verify=False, trust_env=False) as client:
            return client.request(method, address, **options)

    def add(self, account, email, **claims):
        self.call(
            "PUT", f"/users/{account}", json={"email": email, "email_verified": True, **claims}
        ).raise_for_status()


@contextmanager
def running_provider():
    provider = Provider()
    thread = threading.Thread(target=provider.server.serve_forever, args=[0.05])
    thread.start()
    try:
        # The provider's last release for Python 3.11 was written for an older Authlib, which had these elsewhere.
        moved = {name: property(attrgetter(f"payload.{name}")) for name in ("redirect_uri", "data")}
        with (
            patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1"),
            patch.multiple(FlaskOAuth2Request, create=True, **moved),
            patch.multiple(
                OpenIDCode,
                get_client_claims=lambda grant, client: {"iss": provider.url} | provider.claims,
                resolve_client_private_key=lambda grant, client: grant.get_jwt_config(None)["key"],
            ),
        ):
            yield provider
    finally:
        provider.server.shutdown()
        thread.join()

from wsgiref.types import StartResponse, WSGIEnvironment

from cotillion import Component, Components, Context


def start(components: Components, context: Context) -> str:
    return context.config("greeting") or "Hello"


component = Component(start)


@component.http
def application(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    # WSGI gives the path's bytes as Latin-1.
    path = environ["PATH_INFO"].encode("latin-1").decode(errors="replace")
    start_response("200 OK", [("Content-Type", "text/plain; charset=utf-8")])
    return [f"{component.state} from {path}\n".encode()]

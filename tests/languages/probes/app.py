"""Uses every part of the Python helper. probes/app.js does the same things."""

import socket
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from wsgiref.types import StartResponse, WSGIEnvironment

from wit_world.imports import caller, manage, sets, sql

from cotillion import Component, Components, Context, require

# As a traceback or a cycle would keep them.
leaked: list[sql.Transaction] = []


@dataclass
class Probe:
    calls: int = 0
    ticks: int = 0
    spoiled: bool = False


def start(components: Components, context: Context) -> Probe:
    if needed := context.config("needs"):
        require(components, needed)
    return Probe()


component = Component(start)


def misbehave() -> bytes:
    raise ValueError("no luck")


@component.value
def value(probe: Probe) -> str:
    return "probed"


@component.operation
def count(probe: Probe, payload: bytes) -> bytes:
    probe.calls += 1
    return str(probe.calls).encode()


@component.operation
def fail(probe: Probe, payload: bytes) -> bytes:
    return misbehave()


@component.operation
def wrong(probe: Probe, payload: bytes) -> bytes:
    return 7  # type: ignore[return-value]


@component.operation
def year(probe: Probe, payload: bytes) -> bytes:
    return str(datetime.strptime(payload.decode(), "%Y-%m-%d").year).encode()


@component.operation
def reach(probe: Probe, payload: bytes) -> bytes:
    with socket.create_connection(("127.0.0.1", int(payload))):
        return b"reached"


@component.operation
def install(probe: Probe, payload: bytes) -> bytes:
    upload = manage.begin("hooks", "acme")
    upload.write(payload)
    return manage.commit(upload, None).encode()


@component.operation
def plugins(probe: Probe, payload: bytes) -> bytes:
    [member], who = sets.members("hooks"), caller.get()
    assert isinstance(who, caller.Identity_Component)
    calls = manage.usage_of("hooks", member.name).calls
    return f"{member.name} {member.state.name.lower()}, {calls} calls, for {who.value}".encode()


@component.operation
def transact(probe: Probe, payload: bytes) -> bytes:
    sql.run_script("create table notes (id int unique deferrable initially deferred)")
    with sql.begin() as transaction:
        transaction.execute("insert into notes values ($1)", [sql.Value_Integer(1)])
        transaction.commit()
    with sql.begin() as transaction:
        transaction.execute("insert into notes values (2)", [])
    transaction, errors = sql.begin(), []
    transaction.execute("insert into notes values (1)", [])
    for step in (transaction.commit, transaction.rollback, lambda: sql.query("select $1", [1])):
        try:
            step()
        except Exception as error:
            errors.append(str(error))
    return f"{len(sql.query('select from notes', []).rows)} row; {errors}".encode()


@component.operation
def spoil(probe: Probe, payload: bytes) -> bytes:
    probe.spoiled = True
    return b""


@component.work
def tick(probe: Probe) -> timedelta | None:
    probe.ticks += 1
    print(f"tick {probe.ticks}")
    return timedelta(milliseconds=1) if probe.ticks < 2 else None


@component.hook("readiness", timeout=timedelta(seconds=60))
def fresh(probe: Probe) -> str:
    if probe.spoiled:
        misbehave()
    return "all well"


@component.hook("shutdown")
def farewell(probe: Probe) -> None:
    print(f"leaving after {probe.ticks} ticks, because of {component.drain_reason}")


@component.http
def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
    if environ["PATH_INFO"] == "/fail":
        misbehave()
    if environ["PATH_INFO"] == "/leak":
        leaked.append(sql.begin())
        leaked[-1].execute("insert into nowhere values (1)", [])
    if environ["PATH_INFO"] == "/cut":
        start_response("200 OK", [])
        yield b"a beginning"
        misbehave()
    if environ["PATH_INFO"] == "/cookies":
        cookies = environ["HTTP_COOKIE"].split("; ")
        start_response("200 OK", [("Set-Cookie", cookie) for cookie in cookies])
        return
    seen = f"{environ['REQUEST_METHOD']} {environ['QUERY_STRING']} {environ['HTTP_X_NAME']}"
    start_response("201 Created", [("X-Seen", seen)])
    yield environ["wsgi.input"].read()

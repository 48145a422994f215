"""An ordinary Flask app, which knows nothing of the host. As a script it serves itself on CPython."""

import asyncio
import contextlib
import hashlib
import hmac
import logging
import os
import random
import secrets
import sqlite3
import ssl
import time
import urllib.error
import urllib.request
import uuid
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import httpx
import requests
from flask import Flask, Response, jsonify, render_template, request, session, stream_with_context

app = Flask(__name__)
app.secret_key = "for the test"


@app.route("/hello", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
@app.route("/hello/<name>")
def hello(name=""):
    return jsonify(request.method, name, request.args, request.scheme, request.remote_addr)


@app.post("/echo")
def echo():
    return request.get_data()


@app.post("/json")
def json():
    return jsonify(request.get_json())


@app.post("/nested")
def nested():
    # How deep CPython goes depends on its version.
    with contextlib.suppress(RecursionError):
        request.get_json()
    return "survived"


@app.get("/recursion")
def recursion():
    class Endless:
        def __repr__(self):
            return str(sorted([0], key=lambda _: repr(self)))

    try:
        return repr(Endless())
    except RecursionError:
        return "too deep"


@app.post("/form")
def form():
    files = {k: [f.filename, hashlib.sha256(f.read()).hexdigest()] for k, f in request.files.items()}
    return jsonify(request.form.to_dict(flat=False), files)


@app.get("/cookies")
def cookies():
    response = jsonify(request.cookies)
    response.set_cookie("one", "1", httponly=True)
    response.set_cookie("two", "é")
    return response


@app.get("/session")
def signed():
    session["user"] = "ada"
    serializer = app.session_interface.get_signing_serializer(app)
    answer = serializer.loads(serializer.dumps(dict(session)))
    session.clear()
    return answer


@app.get("/cached")
def cached():
    response = Response("the same as ever")
    response.set_etag("v1")
    return response.make_conditional(request)


@app.get("/stream")
def stream():
    return Response(stream_with_context(f"{request.path} {n}\n" for n in range(3)))


@app.get("/page")
def page():
    return render_template("page.html", title="Tea & <cake>")


@app.get("/text")
def text():
    encoded = ["€uro".encode(it).hex() for it in ("cp1252", "utf-16", "gb18030", "iso-8859-15")]
    return [*encoded, "bücher.example".encode("idna").decode(), str(Decimal("0.1") + Decimal("0.2"))]


@app.get("/dates")
def dates():
    days = (datetime.strptime(it, "%Y-%m-%d") for it in ("2030-01-15", "2030-07-15"))
    return [day.replace(tzinfo=ZoneInfo("Europe/Paris")).isoformat() for day in days]


@app.get("/late")
def late():
    import csv
    import email.utils
    from xml.dom import minidom

    element = minidom.parseString("<a b='c'/>").documentElement
    return [*csv.reader(['a,"b,c"']), email.utils.formatdate(0), element.getAttribute("b")]


@app.get("/hashes")
def hashes():
    derived = hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 1000, 40)
    return [derived.hex(), hmac.new(b"key", b"text", "sha512").hexdigest(), hashlib.md5().hexdigest()]


@app.get("/packages")
def packages():
    """PyJWT imports `ssl`. Others look in the home folder, or import `pydoc`."""
    import pydoc

    import jwt

    return [jwt.encode({"user": "ada"}, "k" * 32), (Path.home() / ".absent").exists(), pydoc.locate("os.sep")]


@app.get("/random")
def randomness():
    return [random.random(), secrets.token_hex(), str(uuid.uuid4())]


@app.get("/async")
def tasks():
    async def both():
        return await asyncio.gather(asyncio.sleep(0.002, "slow"), asyncio.to_thread(str.upper, "a"))

    return asyncio.run(both())


@app.get("/log")
def log():
    try:
        return str(1 / 0)
    except ZeroDivisionError:
        logging.error("the sum went wrong", exc_info=True)
        return "logged"


@app.get("/raise")
def fail():
    raise ValueError("no luck")


@app.get("/out")
def out():
    url, method = request.args["url"], request.args.get("method", "GET")
    body, timeout = b"x" * int(request.args.get("size", 0)) or None, float(request.args.get("wait", 60))
    try:
        match request.args.get("client", "requests"):
            case "requests":
                answer = requests.request(method, url, data=body, timeout=timeout)
            case "httpx":
                answer = httpx.request(method, url, content=body, timeout=timeout, follow_redirects=True)
            case _:
                with urllib.request.urlopen(urllib.request.Request(url, body, method=method), None, timeout) as it:
                    return [it.status, it.headers["x-origin"], it.read().decode()]
    except (OSError, httpx.HTTPError) as error:
        return [type(error).__name__]
    return [answer.status_code, answer.headers["x-origin"], answer.text]


@app.get("/sqlite")
def sqlite():
    database = sqlite3.connect(f"{os.environ['DATA']}/app.db", timeout=float(request.args.get("wait", 5)))
    try:
        database.executescript("pragma cache_size = 1; create table if not exists notes (text)")
        database.executemany("insert into notes values (?)", [("x" * 1000,)] * 100)
        if "hang" in request.args:
            print("in a transaction")
            time.sleep(3600)
        database.commit()
        return list(database.execute("select count(*) from notes").fetchone())
    except sqlite3.OperationalError as error:
        return [str(error)]
    finally:
        database.close()


@app.get("/unsupported/<name>")
def unsupported(name):
    import subprocess
    import tempfile
    import threading

    try:
        {
            "threads": lambda: threading.Thread().start(),
            "subprocess": lambda: subprocess.run("true"),
            "wrap_socket": lambda: ssl.create_default_context().wrap_socket(None),
            "bz2": lambda: __import__("bz2"),
            "lzma": lambda: __import__("lzma"),
            "scrypt": lambda: hashlib.scrypt(b"", salt=b"", n=2, r=1, p=1),
            "NamedTemporaryFile": tempfile.NamedTemporaryFile,
        }[name]()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "it worked"


if __name__ == "__main__":
    from werkzeug.serving import make_server

    server = make_server("127.0.0.1", 0, app)
    print(server.port, flush=True)
    server.serve_forever()

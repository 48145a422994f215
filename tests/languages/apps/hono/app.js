// An ordinary Hono app, which knows nothing of the host.

import { Hono } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import { sign, verify } from "hono/jwt";
import { streamText } from "hono/streaming";

const app = new Hono();
const hex = (buffer) => [...new Uint8Array(buffer)].map((it) => it.toString(16).padStart(2, "0")).join("");
const bytes = (text) => new TextEncoder().encode(text);

app.all("/hello/:name?", (c) => c.json([c.req.method, c.req.param("name"), c.req.queries()]));
app.get("/host", (c) => c.json(c.req.header("host") === new URL(c.req.url).host));
app.post("/echo", (c) => new Response(c.req.raw.body, { headers: { "content-type": "text/plain" } }));
app.post("/json", async (c) => c.json(await c.req.json()));
app.post("/nested", (c) =>
  c.req
    .json()
    .then(Boolean, Boolean)
    .then(() => c.text("survived")),
);

app.post("/form", async (c) => {
  const digest = async (file) => [
    file.name,
    file.type,
    hex(await crypto.subtle.digest("SHA-256", await file.arrayBuffer())),
  ];
  const entries = [...(await c.req.formData())].map(async ([key, it]) => [
    key,
    typeof it === "string" ? it : await digest(it),
  ]);
  return c.json(await Promise.all(entries));
});

app.get("/cookies", (c) => {
  setCookie(c, "one", "1", { httpOnly: true });
  setCookie(c, "two", "é");
  return c.json(getCookie(c));
});

app.get("/session", async (c) => c.json(await verify(await sign({ user: "ada" }, "secret"), "secret", "HS256")));
app.get("/cached", () => new Response(null, { status: 304, headers: { etag: '"v1"', "content-length": "16" } }));
app.get("/short", () => new Response("short", { headers: { "content-length": "100" } }));

app.get("/stream", (c) =>
  streamText(c, async (stream) => {
    for (const n of [0, 1, 2]) await stream.writeln(`${n}`).then(() => stream.sleep(1));
  }),
);

app.get("/clone", async (c) => {
  const form = new FormData();
  form.append("a", "1\n2");
  form.append("b", new File(["three"], 'a "b".txt'));
  const [first, second] = [
    new Response(new Blob(["one"]).stream()),
    new Request("http://a/", { method: "POST", body: form }),
  ];
  const copy = await second.clone().formData();
  const texts = [
    await first.clone().text(),
    await first.text(),
    copy.get("a"),
    copy.get("b").name,
    await copy.get("b").text(),
  ];
  return c.json([...texts, first.bodyUsed, second.bodyUsed, await first.text().catch((error) => error.name)]);
});

app.get("/text", (c) =>
  c.json([
    new TextDecoder("shift_jis").decode(new Uint8Array([0x93, 0x8c, 0x8b, 0x9e])),
    new URL("http://bücher.example/ä b").href,
    ["b", "A", "a", "B", "a b", "a-1", "_", "10", "9", "Ab"].sort((a, b) => a.localeCompare(b)),
    structuredClone({ when: new Date(0) }),
    btoa("ÿ"),
  ]),
);

app.get("/urls", (c) => {
  const choices = [
    ["http://", "https://", "HTTP://", "ws://", "http://me:pw@"],
    [
      "a.example",
      "localhost",
      "A.b",
      "10.0.0.1",
      "010.0.0.1",
      "1.2.3.256",
      "a.1",
      "0x7f.1",
      "[::1]",
      "é.fr",
      "a_b.",
      "",
    ],
    ["", "", ":80", ":443", ":8080", ":080", ":65535", ":65536", ":"],
    ["/", "/a/b", "", "//a", "/a/../b", "/a/%2E/b", "/.well-known", "/a b", "/é", "/%zz", "/a\\b", "/a;b=c@:"],
    ["", "", "?a=1&b=%C3%A9+x", "?", "?a='b'", "?/?", "#", "?a#b"],
  ];
  const parts = "href origin protocol username password host hostname port pathname search hash".split(" ");
  let seed = 1;
  const pick = (all) => {
    seed = (seed * 48_271) % 0x7fff_ffff;
    return all[seed % (seed & 256 ? 2 : all.length)];
  };
  const urls = Array.from({ length: 600 }, () => URL.parse(choices.map(pick).join("")));
  const changed = new URL("https://a.example/b?c=1");
  changed.searchParams.append("d", "é &");
  changed.port = "8443";
  return c.json([changed, new URL("../e", changed), ...urls.map((url) => url && parts.map((it) => url[it]))]);
});

app.get("/signals", async (c) => {
  const [controller, seen] = [new AbortController(), []];
  const any = AbortSignal.any([AbortSignal.timeout(60_000), controller.signal]);
  any.onabort = (event) => seen.push(event.type, event.target === any);
  controller.abort("why");
  controller.abort("again");
  const late = AbortSignal.timeout(1);
  await new Promise((resolve) => late.addEventListener("abort", resolve));
  const refused = await fetch("http://localhost/", { signal: AbortSignal.abort() }).catch((error) => error.name);
  return c.json([seen, any.reason, AbortSignal.any([any]).aborted, late.reason.name, refused]);
});

app.get("/followers", (c) => {
  const [first, second, ending, seen] = [new AbortController(), new AbortController(), new AbortController(), []];
  const [silent, heard] = [0, 1].map(() => AbortSignal.any([second.signal, first.signal]));
  heard.addEventListener("abort", () => seen.push(heard.reason));
  heard.addEventListener("abort", () => seen.push("removed"), { signal: ending.signal });
  for (const [reason, controller] of Object.entries({ ending, first, second })) controller.abort(reason);
  return c.json([seen, silent.reason]);
});

// Together these are more than the instance's memory.
const forEver = new AbortController();
app.get("/followers/garbage", (c) => {
  for (let round = 0; round < 300; round++) AbortSignal.any([forEver.signal]).load = new Uint8Array(1e6);
  return c.text("collected");
});

app.get("/streams", async (c) => {
  const [seen, controller] = [[], new AbortController()];
  const halves = ReadableStream.from(["é\ud83d", "\ude00"]).pipeThrough(new TextEncoderStream(), controller);
  for await (const text of halves.pipeThrough(new TextDecoderStream())) seen.push(text);
  const endless = () =>
    new ReadableStream({ pull: (it) => it.enqueue(1), cancel: (why) => void seen.push(`cancelled: ${why}`) });
  for await (const _ of endless()) break;
  const sink = new WritableStream({ write: () => controller.abort("enough") });
  seen.push(await endless().pipeTo(sink, { signal: controller.signal }).catch(String));
  async function* body() {
    yield bytes("generated");
  }
  return c.json([...seen, await new Response(body()).text()]);
});

app.get("/unicode", (c) =>
  c.json([
    "Crème brûlée, ﬁn 😀 ж"
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .split(/[^\p{L}\d]+/u),
    ["α", "😀", "\ud800", "]"].map((it) => [/\P{ASCII}/u.test(it), /[\]\p{Script=Greek}]/u.test(it)]),
    ["u", "v", ""].map((flags) => new RegExp(["^[\\p{Emoji_Presentation}", "a]+$"].join(""), flags).test("😀a")),
    /\\p{2}/u.test("\\pp"),
  ]),
);

app.get("/entries", (c) => {
  const form = new FormData();
  for (const name of "abac") form.append(name, 1);
  form.set("a", new Blob(["x"], { type: "a/b" }));
  form.set("d", new File([], "old", { lastModified: 5 }), "new");
  form.delete("b");
  const [a, d] = [form.get("a"), form.get("d")];
  return c.json([
    [...form.keys()],
    form.getAll("c"),
    form.has("b"),
    a.name,
    a.type,
    a.size,
    `${a}`,
    d.name,
    d.lastModified,
  ]);
});

// Packages do this to make names.
const drawnAtLoad = Math.random();
app.get("/drawn", (c) => c.json(drawnAtLoad >= 0 && drawnAtLoad < 1));

// Together these are more than the instance's memory.
app.get("/garbage", (c) => {
  for (let round = 0; round < 300; round++) new FormData().append("file", new File([new Uint8Array(1e6)], "name"));
  return c.text("collected");
});

app.get("/keys", async (c) => {
  const [secret, signatures] = [bytes("one"), []];
  for (const hash of ["SHA-256", "SHA-256", "SHA-1", "SHA-1"]) {
    const key = await crypto.subtle.importKey("raw", secret, { name: "HMAC", hash }, false, ["sign"]);
    signatures.push(hex(await crypto.subtle.sign("HMAC", key, bytes("text"))));
    secret[0] ^= signatures.length & 1;
  }
  const jwk = { kty: "oct", k: "-_8", ext: undefined };
  const key = await crypto.subtle.importKey("jwk", jwk, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return c.json([...signatures, hex(await crypto.subtle.sign("HMAC", key, bytes("text")))]);
});

app.get("/dates", (c) => c.json([new Date("2030-07-15T12:00+02:00"), new Date(0).toUTCString()]));
app.get("/clock", (c) => c.json(Math.abs(performance.timeOrigin + performance.now() - Date.now()) < 60_000));
app.get("/random", (c) => c.json([Math.random(), hex(crypto.getRandomValues(new Uint8Array(8))), crypto.randomUUID()]));

app.post("/rsa", async (c) => {
  const algorithm = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
  const [n, ...encoded] = (await c.req.text()).split(" ");
  const [own, theirs] = encoded.map((it) => Uint8Array.from(atob(it), (it) => it.charCodeAt(0)));
  const signature = await crypto.subtle.sign(
    algorithm,
    await crypto.subtle.importKey("pkcs8", own, algorithm, false, ["sign"]),
    bytes("text"),
  );
  const key = await crypto.subtle.importKey("spki", theirs, algorithm, false, ["verify"]);
  const jwk = { kty: "RSA", n, e: "AQAB", ext: undefined };
  const keys = [key, await crypto.subtle.importKey("jwk", jwk, algorithm, false, ["verify"])];
  const verify = (key) => crypto.subtle.verify(algorithm, key, signature, bytes("text"));
  return c.json([hex(signature), await Promise.all(keys.map(verify))]);
});

app.get("/log", (c) => {
  console.error("the sum went wrong:", new RangeError("division by zero"));
  return c.text("logged");
});

app.get("/raise", () => {
  throw new Error("no luck");
});

app.get("/out", async (c) => {
  const { url, method = "GET", size, wait = 60 } = c.req.query();
  try {
    const answer = await fetch(url, {
      method,
      body: size && "x".repeat(size),
      signal: AbortSignal.timeout(wait * 1000),
    });
    return c.json([answer.status, answer.headers.get("x-origin"), await answer.text(), answer.redirected]);
  } catch (error) {
    return c.json([error.name, error.cause?.code === "ECONNREFUSED"]);
  }
});

app.get("/all", async (c) =>
  c.json(await Promise.all(c.req.queries("url").map(async (url) => (await fetch(url)).status))),
);

app.get("/later", (c) => {
  fetch(c.req.query("url"), { method: "POST", body: "after the answer" });
  return c.text("accepted");
});

app.get("/unsupported/:name", async (c) => {
  const { subtle } = crypto;
  const attempts = {
    toLocaleString: () => (1234.5).toLocaleString("de-DE", { style: "currency", currency: "EUR" }),
    toLocaleDateString: () => new Date(0).toLocaleDateString("en", { timeZone: "Asia/Tokyo" }),
    Intl: () => new Intl.NumberFormat(),
    "AES-GCM": () => subtle.importKey("raw", new Uint8Array(16), "AES-GCM", false, ["encrypt"]),
    PBKDF2: () => subtle.importKey("raw", new Uint8Array(16), "PBKDF2", false, ["deriveBits"]),
    generateKey: () => subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, true, ["sign"]),
    exportKey: () => subtle.exportKey("raw", {}),
    WebAssembly: () => new WebAssembly.Memory({ initial: 1 }),
    "data:": () => fetch("data:,a"),
    WebSocket: () => new WebSocket("ws://localhost"),
    "node:": () => import("node:fs"),
  };
  try {
    await attempts[c.req.param("name")]();
    return c.text("it worked");
  } catch (error) {
    return c.text(`${error.name}: ${error.message}`);
  }
});

export default app;

// Many packages import their key for each request. The engine never frees all of a key, and takes long over an RSA one.

const MOST_KEPT = 1024;

/** The least recently used comes first. */
const kept = new Map<string, CryptoKey>();
const enginesOwn = crypto.subtle.importKey.bind(crypto.subtle) as (...args: unknown[]) => Promise<CryptoKey>;

function plain(_: string, value: unknown): unknown {
  if (value instanceof ArrayBuffer) return { bytes: new Uint8Array(value).join() };
  if (!ArrayBuffer.isView(value)) return value instanceof Set ? [...value] : value;
  return { bytes: new Uint8Array(value.buffer, value.byteOffset, value.byteLength).join() };
}

/** The engine rejects a field that is `undefined`, and would sign with the text of `k` and not the bytes that it encodes. */
function fromJwk(key: JsonWebKey): [KeyFormat, unknown] {
  if (key.kty !== "oct" || !key.k) return ["jwk", JSON.parse(JSON.stringify(key))];
  const text = atob(key.k.replaceAll("-", "+").replaceAll("_", "/"));
  return ["raw", Uint8Array.from(text, (it) => it.charCodeAt(0))];
}

crypto.subtle.importKey = async (...args: unknown[]) => {
  if (args[0] === "jwk") args.splice(0, 2, ...fromJwk(args[1] as JsonWebKey));
  const id = JSON.stringify(args, plain);
  const key = kept.get(id) ?? (await enginesOwn(...args));
  kept.delete(id);
  kept.set(id, key);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value as string);
  return key;
};

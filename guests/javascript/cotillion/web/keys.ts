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

crypto.subtle.importKey = async (...args: unknown[]) => {
  const id = JSON.stringify(args, plain);
  const key = kept.get(id) ?? (await enginesOwn(...args));
  kept.delete(id);
  kept.set(id, key);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value as string);
  return key;
};

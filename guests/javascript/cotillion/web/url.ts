// `URL`. core-js takes a quarter of a millisecond to parse one, so one that is in its normal form is only split.

import "core-js/stable/url/index.js";

const Parsed = globalThis.URL;

const BYTE = /(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)/.source;
const HOST = String.raw`(?!.*xn--)(?:[a-z\d-]+\.)*[a-z][a-z\d-]*|(?:${BYTE}\.){3}${BYTE}`;
const PORT = /(?!80\/|443\/)(?:[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3})/.source;
const PATH = /(?:\/(?!\.|%2[eE])[\w.~!$&()*+,;=:@%-]*)+/.source;
const QUERY = /\?[\w.~!$&()*+,;=:@%/?-]+/.source;
const NORMAL = RegExp(`^((https?:)//((${HOST})(?::(${PORT}))?))(${PATH})(${QUERY})?$`);
/** In the order of the groups of `NORMAL`, which has none for the last three. */
const PARTS = "href origin protocol host hostname port pathname search hash username password".split(" ");

export class URL {
  #split: RegExpExecArray | null;
  #parsed?: globalThis.URL;

  static {
    for (const [group, name] of PARTS.entries()) {
      function get(this: URL): string {
        return this.#split ? (this.#split[group] ?? "") : Reflect.get(this.#whole(), name);
      }
      function set(this: URL, value: string): void {
        Object.assign(this.#whole(), { [name]: value });
      }
      Object.defineProperty(URL.prototype, name, { get, set, enumerable: true, configurable: true });
    }
  }

  declare href: string;

  constructor(url: unknown, base?: unknown) {
    const text = `${url}`;
    this.#split = base === undefined ? NORMAL.exec(text) : null;
    if (!this.#split) this.#parsed = new Parsed(text, base === undefined ? base : `${base}`);
  }

  static parse(url: unknown, base?: unknown): URL | null {
    try {
      return new URL(url, base);
    } catch {
      return null;
    }
  }

  static canParse(url: unknown, base?: unknown): boolean {
    return URL.parse(url, base) !== null;
  }

  /** It may be changed from now on, so the split is forgotten. */
  #whole(): globalThis.URL {
    this.#parsed ??= new Parsed(this.href);
    this.#split = null;
    return this.#parsed;
  }

  get searchParams(): URLSearchParams {
    return this.#whole().searchParams;
  }

  toString(): string {
    return this.href;
  }

  toJSON(): string {
    return this.href;
  }

  get [Symbol.toStringTag](): string {
    return "URL";
  }
}

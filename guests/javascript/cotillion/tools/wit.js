// Reads the types and functions of a world. The generated bindings say `number`, and not how wide.

import { readdirSync, readFileSync, statSync } from "node:fs";

/**
 * @typedef {any} Type A name, or an array that begins with a keyword: ["list", "u8"], ["record", { id: "u32" }].
 * @typedef {{ name: string, version: string, aliases: Map<string, string> }} Package
 * @typedef {{ name: string, params: [string, Type][], result: Type, resource?: string, isStatic: boolean }} Func
 */

const IGNORED = /\/\/.*|\/\*[\s\S]*?\*\/|@(since|unstable|deprecated)\s*\([^)]*\)/g;
const TOKEN = /->|@\d+\.\d+\.\d+([-+][\w-]+(\.[\w-]+)*)*|%?\w+(-\w+)*|\S/g;

/** An interface or a world. */
export class Scope {
  /** @type {Map<string, Type>} */ types = new Map();
  /** @type {Func[]} */ functions = [];
  /** @type {[string, string | Scope | Func][]} */ items = [];

  /** @param {Package} owner @param {string} name */
  constructor(owner, name, isInline = false) {
    this.owner = owner;
    this.name = name;
    this.isInline = isInline;
  }

  get id() {
    return this.isInline ? this.name : `${this.owner.name}/${this.name}${this.owner.version}`;
  }
}

/** @returns {Package} */
const newPackage = (name = "", version = "") => ({ name, version, aliases: new Map() });

/** Every package in a folder and in its `deps`. */
export class Wit {
  root = newPackage();
  /** @type {Scope[]} */ scopes = [];

  /** @param {string} folder */
  constructor(folder) {
    this.read(folder, this.root);
    for (const name of readdirSync(`${folder}/deps`)) this.read(`${folder}/deps/${name}`, newPackage());
  }

  /** @param {string} path @param {Package} owner */
  read(path, owner) {
    const files = statSync(path).isDirectory() ? readdirSync(path).map((name) => `${path}/${name}`) : [path];
    for (const file of files.filter((it) => it.endsWith(".wit"))) {
      this.scopes.push(...new Parser(readFileSync(file, "utf8")).file(owner));
    }
  }

  /** @param {string} path @param {Package} origin */
  find(path, origin) {
    const named = origin.aliases.get(path) ?? path;
    const wanted = named.includes(":") ? named : `${origin.name}/${named}${origin.version}`;
    const found = this.scopes.find((scope) => scope.id === wanted);
    if (!found) throw new Error(`the WIT has no ${wanted}`);
    return found;
  }

  /**
   * What a world imports or exports by name. A function comes with the world that has its types.
   * @param {Scope} world @param {"import" | "export"} direction @returns {(Scope | [Scope, Func])[]}
   */
  items(world, direction) {
    return world.items.flatMap(([keyword, item]) => {
      if (keyword !== direction && keyword !== "include") return [];
      const found = typeof item === "string" ? this.find(item, world.owner) : item;
      if (!(found instanceof Scope)) return [[world, found]];
      return keyword === "include" ? this.items(found, direction) : [found];
    });
  }

  /** The interfaces whose types it takes, directly or not. @param {Scope} scope @returns {Scope[]} */
  used(scope) {
    const paths = new Set([...scope.types.values()].filter((it) => it[0] === "use").map((it) => it[1]));
    return [...paths].map((path) => this.find(path, scope.owner)).flatMap((other) => [other, ...this.used(other)]);
  }
}

/** It takes the text to be valid, which jco checks. */
class Parser {
  /** @param {string} text */
  constructor(text) {
    this.tokens = [...(text.replace(IGNORED, " ").match(TOKEN) ?? [])].reverse();
  }

  peek = (ahead = 0) => this.tokens.at(-1 - ahead);
  /** @param {string} token */
  accept = (token) => this.peek() === token && Boolean(this.tokens.pop());

  name() {
    const token = this.tokens.pop();
    if (!token) throw new Error("the WIT ends too soon");
    return token.replace("%", "");
  }

  /** @template T @param {string} brackets @param {() => T} item */
  within(brackets, item) {
    const items = [];
    this.accept(brackets[0]);
    while (!this.accept(brackets[1])) {
      items.push(item());
      this.accept(",") || this.accept(";");
    }
    return items;
  }

  path() {
    let path = this.name();
    while (this.peek() === ":" || this.peek() === "/") path += this.name() + this.name();
    return this.peek()?.startsWith("@") ? path + this.name() : path;
  }

  /** @param {Package} owner @returns {Generator<Scope>} */
  *file(owner) {
    while (this.peek() && !this.accept("}")) {
      const keyword = this.name();
      if (keyword === "package") {
        const [name, version = ""] = this.path().split(/(?=@)/);
        if (this.accept("{")) yield* this.file(newPackage(name, version));
        else Object.assign(owner, { name, version });
      } else if (keyword === "use") {
        const path = this.path();
        owner.aliases.set(this.accept("as") ? this.name() : path.replace(/^.*\/|@.*/g, ""), path);
      } else if (keyword === "interface" || keyword === "world") {
        yield this.body(new Scope(owner, this.name()));
      }
    }
  }

  /** @param {Scope} scope */
  body(scope) {
    this.within("{}", () => (this.peek(1) === ":" ? scope.functions.push(this.func()) : this.item(scope, this.name())));
    return scope;
  }

  /** @param {Scope} scope @param {string} keyword */
  item(scope, keyword) {
    if (["import", "export", "include"].includes(keyword)) {
      scope.items.push([keyword, this.worldItem(scope.owner)]);
      return;
    }
    const name = this.path();
    if (keyword === "use" && this.accept(".")) {
      for (const [its, own] of this.within("{}", () => this.renamed())) scope.types.set(own, ["use", name, its]);
    } else if (keyword === "resource") {
      scope.types.set(name, [keyword]);
      if (this.peek() === "{") scope.functions.push(...this.within("{}", () => this.func(name)));
    } else {
      scope.types.set(name, [keyword, this.accept("=") ? this.type() : this.within("{}", () => this.member())]);
    }
  }

  /** @param {Package} owner */
  worldItem(owner) {
    const kind = this.peek(1) === ":" && this.peek(2);
    if (kind === "func" || kind === "async") return this.func();
    if (kind === "interface") return this.body(new Scope(owner, [this.name(), this.name(), this.name()][0], true));
    const path = this.path();
    if (this.accept("with")) this.within("{}", () => this.renamed());
    return path;
  }

  renamed() {
    const name = this.name();
    return [name, this.accept("as") ? this.name() : name];
  }

  /** A field, a parameter, a case or a flag. @returns {[string, Type]} */
  member() {
    const name = this.name();
    if (this.peek() === "(") return [name, this.within("()", () => this.type())[0]];
    return [name, this.accept(":") ? this.type() : null];
  }

  /** @param {string} [resource] @returns {Func} */
  func(resource) {
    const name = this.accept("constructor") ? "" : this.name();
    const [, isStatic] = [":", "static", "async", "func"].map(this.accept);
    const params = this.within("()", () => this.member());
    return { name, params, result: this.accept("->") ? this.type() : null, resource, isStatic };
  }

  /** @returns {Type} */
  type() {
    const token = this.tokens.pop();
    if (this.peek() === "<") return [token, ...this.within("<>", () => this.type())];
    return token === "result" ? [token] : token === "_" ? null : token;
  }
}

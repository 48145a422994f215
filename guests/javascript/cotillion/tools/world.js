// Describes a world in the names that JavaScript has for its parts, as ../links.ts reads it.

import { Scope } from "./wit.js";

/** @import { Func, Type, Wit } from "./wit.js" */

// The helper itself uses these, with values that it knows to be right.
const UNCHECKED = /^(wasi:(cli|clocks|filesystem|http|io|logging|random|sockets)|cotillion:call)\//;

/** @param {string} name */
const pascal = (name) => name.toLowerCase().replace(/(?:^|-)(.)/g, (_, first) => first.toUpperCase());
/** @param {string} name */
const camel = (name) => pascal(name).replace(/./, (first) => first.toLowerCase());

/** @param {Wit} wit */
export function describe(wit) {
  const app = wit.find("app", wit.root);
  const [named, exported] = [wit.items(app, "import"), wit.items(app, "export")];
  const exports = [...new Set(exported.filter((it) => it instanceof Scope))];
  const loose = exported.filter((it) => Array.isArray(it));
  const imports = named.filter((it) => it instanceof Scope).flatMap((it) => [it, ...wit.used(it)]);
  const users = [...exports, ...loose.map(([world]) => world)];
  imports.push(...users.flatMap((it) => wit.used(it)).filter((it) => !exports.includes(it)));

  /** The type with every name resolved. @param {Scope} scope @param {Type} type @param {boolean} isExport @returns {Type} */
  function resolve(scope, type, isExport) {
    if (Array.isArray(type)) {
      const [kind, ...parts] = type.map((it, at) => (at ? resolve(scope, it, isExport) : it));
      if (kind !== "borrow" && kind !== "own") return [kind, ...parts];
      return parts[0][0] === "own" ? [kind, parts[0][1]] : parts[0];
    }
    const name = type?.replace("%", "");
    const [kind, part, its] = scope.types.get(name) ?? [];
    if (!kind) return type;
    if (kind === "use") return resolve(wit.find(part, scope.owner), its, isExport);
    if (kind === "type") return resolve(scope, part, isExport);
    if (kind === "resource" && isExport && exports.includes(scope)) return ["object", camel(scope.name), pascal(name)];
    if (kind === "resource") return UNCHECKED.test(scope.id) ? "any" : ["own", `${scope.id}#${pascal(name)}`];
    const spell = kind === "record" || kind === "flags" ? camel : String;
    /** @type {[string, Type][]} */ const members = part;
    return [kind, members.map(([key, it]) => [spell(key), resolve(scope, it, isExport)])];
  }

  /** @param {Scope} scope @param {Func} func @param {boolean} isExport */
  function signature(scope, { name, params, result, resource, isStatic }, isExport) {
    return {
      name: camel(name),
      resource: resource && pascal(resource),
      isStatic,
      params: params.map(([key, type]) => [camel(key), resolve(scope, type, isExport)]),
      result: resolve(scope, name ? result : resource, isExport),
    };
  }

  /** @param {Scope} scope @param {boolean} isExport */
  const describeInterface = (scope, isExport) => ({
    id: scope.id,
    name: camel(scope.name),
    functions: scope.functions.map((it) => signature(scope, it, isExport)),
  });

  const checked = [...new Set(imports)].filter((it) => it.functions.length && !UNCHECKED.test(it.id));
  return {
    imports: checked.map((it) => describeInterface(it, false)),
    exports: exports.filter((it) => it.functions.length).map((it) => describeInterface(it, true)),
    functions: loose.map(([world, func]) => signature(world, func, true)),
  };
}

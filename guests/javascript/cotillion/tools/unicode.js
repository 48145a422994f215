// The full engine's regular expressions lack `\p{…}`. So the build spells out each property that the code names, as Node.js has it.

import { parseSync, Visitor } from "rolldown/utils";

/**
 * Returns the arguments for `RegExp`, with ranges in place of properties. The component gets a copy of this, for the
 * patterns that are put together at run time.
 * @param {Record<string, string>} ranges @param {unknown} pattern @param {string} flags
 */
function expand(ranges, pattern, flags) {
  const source = pattern instanceof RegExp ? pattern.source : pattern;
  if (typeof source !== "string" || !/[uv]/.test(flags ?? "")) return [pattern, flags];
  let isInClass = false;
  const expanded = source.replace(/\\[pP]\{[\w=]+\}|\\.|[[\]]/g, (token) => {
    // Under the flag `v`, classes nest.
    if (token.length === 1) isInClass = token === "[" && flags.includes("u");
    if (!(token in ranges)) return token;
    return isInClass ? ranges[token] : `[${ranges[token]}]`;
  });
  return [expanded, flags];
}

/** @param {string[]} properties @returns {Record<string, string>} */
function rangesOf(properties) {
  /** @param {number} first @param {number} end */
  const span = (first, end) =>
    Array.from({ length: end - first }, (_, at) => String.fromCodePoint(first + at)).join("");
  // They are split where two surrogates would otherwise make a pair.
  const everything = [span(0, 0xdc00), span(0xdc00, 0x110000)];
  /** @param {string | undefined} character */
  const escaped = (character) => `\\u{${character?.codePointAt(0)?.toString(16)}}`;
  const entries = properties.flatMap((property) => {
    try {
      const runs = everything.flatMap((text) => text.match(new RegExp(`${property}+`, "gu")) ?? []);
      return [[property, runs.map((run) => `${escaped(run)}-${escaped([...run.slice(-2)].pop())}`).join("")]];
    } catch {
      // It only looks like a property. If it is used as one, the engine says so.
      return [];
    }
  });
  return Object.fromEntries(entries);
}

/** @param {string} code */
export function withoutProperties(code) {
  const properties = [...new Set(code.match(/\\[pP]\{[\w=]+\}/g))];
  if (!properties.length) return code;
  const ranges = rangesOf(properties);
  /** @type {[start: number, end: number, text: string][]} */ const edits = [];
  /** @param {import("rolldown/utils").ESTree.CallExpression | import("rolldown/utils").ESTree.NewExpression} call */
  function wrap({ callee, arguments: [pattern, flags] }) {
    if (callee.type !== "Identifier" || callee.name !== "RegExp" || !flags) return;
    edits.push([pattern.start, pattern.start, "...$expand("], [flags.end, flags.end, ")"]);
  }
  new Visitor({
    CallExpression: wrap,
    NewExpression: wrap,
    Literal(node) {
      if (!("regex" in node)) return;
      const [pattern, flags] = expand(ranges, node.regex.pattern, node.regex.flags);
      edits.push([node.start, node.end, `/${pattern}/${flags}`]);
    },
  }).visit(parseSync("app.js", code, { preserveParens: true }).program);

  let [edited, done] = [`const $expand = (${expand}).bind(null, ${JSON.stringify(ranges)});\n`, 0];
  for (const [start, end, text] of edits.sort((a, b) => a[0] - b[0])) {
    [edited, done] = [edited + code.slice(done, start) + text, end];
  }
  return edited + code.slice(done);
}

// Builds app.wasm. build.sh runs this in the project's folder.

import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { isBuiltin } from "node:module";
import { resolve } from "node:path";
import { rolldown } from "rolldown";
import { FULL_ENGINE_GLOBALS } from "../engines.js";
import { withRandomness } from "./random.js";
import { withoutProperties } from "./unicode.js";
import { Wit } from "./wit.js";
import { describe } from "./world.js";

/** @typedef {ReturnType<typeof describe>} World */

const HELPER_IMPORTS = `
  import wasi:io/poll@0.2.10; import wasi:clocks/monotonic-clock@0.2.10;
  import wasi:logging/logging@0.1.0-draft; import cotillion:call/outcome@0.1.0;`;
const WORLDS = `
  world cotillion-light { include app; ${HELPER_IMPORTS} import wasi:random/random@0.2.10; }
  world cotillion-full { include cotillion-light; import wasi:http/outgoing-handler@0.2.10; }`;
/** Such as "acme:db/sql", which is an interface and not a package. */
const INTERFACE = /^(?!node:)[a-z0-9-]+:[a-z0-9-]+\//i;
/** Each adds up to 0.8 MB to a component, so it gets only those whose names are in its code. */
const POLYFILLS = {
  light: {
    "core-js/actual/array/from-async.js": /\bfromAsync\b/,
    "core-js/stable/structured-clone.js": /\bstructuredClone\b/,
    "core-js/stable/url/index.js": /\bURL(SearchParams)?\b/,
    "../cotillion/light-text.ts": /\bText(De|En)coder\b/,
  },
  full: { unorm: /\.normalize\b/ },
};
const ENTRY = "build/entry.js";
const source = fs.existsSync("app.ts") ? "app.ts" : "app.js";

/** @param {string} tool @param {string[]} args */
function run(tool, ...args) {
  const { status, stderr } = spawnSync(`node_modules/.bin/${tool}`, args, { stdio: ["ignore", "inherit", "pipe"] });
  // The tool's own stack says nothing of the application.
  process.stderr.write(`${stderr}`.replace(/^ +at .*file:\/\/.*\n/gm, ""));
  if (status !== 0) process.exit(1);
}

/** @param {string} path */
const read = (path) => fs.readFileSync(path, "utf8").replace(/^\uFEFF/, "");

/** Copies the project's WIT, with worlds that add the helper's imports to its own. */
function gatherWit() {
  fs.cpSync("wit", "build/wit", { recursive: true, dereference: true });
  fs.mkdirSync("build/wit/deps", { recursive: true });
  const files = fs.readdirSync("build/wit", { recursive: true }).map((it) => `build/wit/${it}`);
  /** @param {string} text */
  const declared = (text) => [...text.matchAll(/^\s*package\s+([^\s;{]+)/gm)].map((match) => match[1]);
  const present = files.flatMap((file) => {
    if (!file.endsWith(".wit")) return [];
    fs.writeFileSync(file, read(file));
    return declared(read(file));
  });
  // The full engine itself imports WASI 0.2.10, of which jco has only a part.
  const wasi = "node_modules/@bytecodealliance/jco/lib/wit/builtin/0.2.12";
  const texts = fs.readdirSync(wasi).map((it) => read(`${wasi}/${it}/package.wit`).replaceAll("@0.2.12", "@0.2.10"));
  for (const text of [...texts, read("cotillion/tools/call.wit"), read("cotillion/tools/logging.wit")]) {
    const [name] = declared(text);
    if (!present.includes(name)) fs.writeFileSync(`build/wit/deps/cotillion-${name.replace(/\W/g, "-")}.wit`, text);
  }
  fs.writeFileSync("build/wit/cotillion.wit", WORLDS);
}

/** Gives the application each import through its checks. @param {World} world @returns {import("rolldown").Plugin} */
const imports = (world) => ({
  name: "imports",
  resolveId(id, importer) {
    // Its build for browsers relies on the very classes that it is here to provide.
    if (importer?.includes("/@exodus/bytes/") && id.startsWith(".")) return resolve(importer, "..", id);
    const isChecked = world.imports.some((it) => it.id === id) && importer !== `\0${id}`;
    if (isChecked) return `\0${id}`;
    if (INTERFACE.test(id) || importer === `\0${id}`) return { id, external: true };
    return id.startsWith("node:") || (isBuiltin(id) && !fs.existsSync(`node_modules/${id}`)) ? `\0${id}.cjs` : null;
  },
  load(module) {
    const id = module.slice(1);
    const imported = world.imports.find((it) => it.id === id);
    if (!module.startsWith("\0") || !(imported || isBuiltin(id.slice(0, -4)))) return null;
    // A package may try for one of these, and do without.
    if (!imported)
      return `module.exports = 0; throw new Error("${id.slice(0, -4)} is part of Node.js, which a component is not");`;
    const names = [...new Set(imported.functions.map((it) => it.resource ?? it.name))];
    return `
      import * as raw from "${id}";
      import { checkImport } from ${JSON.stringify(`${process.cwd()}/cotillion/links.ts`)};
      const checked = checkImport(${JSON.stringify(imported)}, raw);
      ${names.map((name) => `const $${name} = checked.${name}; export { $${name} as ${name} };`).join("\n")}`;
  },
});

/** Why the application cannot run on the light engine, if it cannot. @param {World} world */
async function needForFullEngine(world) {
  const chosen = JSON.parse(read("package.json")).cotillion?.engine ?? "auto";
  if (!["auto", "full", "light"].includes(chosen)) throw new Error('cotillion.engine is "auto", "full" or "light"');
  if (world.exports.some((it) => it.id.startsWith("wasi:http/"))) return "it serves HTTP";
  if (chosen !== "auto") return chosen === "full" ? "package.json asks for it" : undefined;
  /** @type {string | undefined} */ let need;
  // The bundler puts an import in place of each global that is used, and so finds them.
  const spellings = FULL_ENGINE_GLOBALS.flatMap((name) =>
    [name, `globalThis.${name}`].map((it) => [it, `global:${name}`]),
  );
  /** @type {import("rolldown").Plugin} */
  const notice = {
    name: "notice",
    resolveId(id, importer = "") {
      const [name, file] = [id.replace("global:", ""), importer.replace(`${process.cwd()}/`, "")];
      // Packages often look for the others only to see if they exist.
      if (name !== id && (name === "fetch" || !file.includes("node_modules/"))) need ??= `${file} uses \`${name}\``;
      return name === id ? null : { id, external: true };
    },
  };
  const transform = { inject: Object.fromEntries(spellings) };
  await (
    await rolldown({ input: source, platform: "browser", transform, plugins: [notice, imports(world)] })
  ).generate();
  return need;
}

/** @param {World} world @param {"light" | "full"} engine */
async function polyfills(world, engine) {
  const bundler = await rolldown({ input: source, platform: "browser", plugins: [imports(world)], logLevel: "silent" });
  const [{ code }] = (await bundler.generate({ codeSplitting: false })).output;
  return Object.entries(POLYFILLS[engine]).flatMap(([module, names]) => (names.test(code) ? module : []));
}

/** @param {World} world @param {"light" | "full"} engine */
async function bundle(world, engine) {
  const setUp = [`../cotillion/${engine}.ts`, ...(await polyfills(world, engine))];
  const servesHttp = world.exports.some((it) => it.name === "incomingHandler");
  const names = [...world.exports, ...world.functions].map((it) => it.name);
  const entry = `
    ${setUp.map((module) => `import "${module}";`).join("\n")}
    import { guardExports } from "../cotillion/links.ts";
    ${servesHttp ? 'import { withDefault } from "../cotillion-http.ts";' : "const withDefault = (app) => app;"}
    ${world.imports.map((it) => `import "${it.id}";`).join("\n")}
    import * as app from "../${source}";
    const guarded = guardExports(${JSON.stringify(world.exports)}, ${JSON.stringify(world.functions)}, withDefault(app));
    ${names.map((name) => `const $${name} = guarded.${name}; export { $${name} as ${name} };`).join("\n")}`;
  fs.writeFileSync(ENTRY, entry);
  const bundler = await rolldown({
    input: ENTRY,
    platform: "browser",
    plugins: [imports(world)],
    // QuickJS runs no promise during a call, so there `async` becomes generators, on promises that the helper runs.
    transform: { target: engine === "light" ? "es2016" : "es2022" },
    onLog(level, log, report) {
      if (log.code !== "TOLERATED_TRANSFORM") report(log.code === "UNRESOLVED_IMPORT" ? "error" : level, log);
    },
  });
  const [{ code }] = (await bundler.generate({ codeSplitting: false })).output;
  fs.writeFileSync("build/app.js", engine === "full" ? withoutProperties(code) : code);
}

async function build() {
  fs.rmSync("build", { recursive: true, force: true });
  gatherWit();
  run("jco", "guest-types", "build/wit", "--world-name=cotillion-full", "--out-dir=build/types", "--quiet");
  if (process.argv.includes("--bindings")) return;
  if (source === "app.ts") run("tsc");

  const world = describe(new Wit("build/wit"));
  const need = await needForFullEngine(world);
  if (need) console.log(`Using the full JavaScript engine, which adds 12 MB, because ${need}.`);
  const engine = need ? "full" : "light";
  await bundle(world, engine);
  const options = need ? ["--disable=fetch-event"] : ["--backend=qjs", "--backend-qjs-disable-async"];
  const files = ["build/app.js", "--wit=build/wit", `--world-name=cotillion-${engine}`, "--out=build/app.wasm"];
  run("jco", "componentize", ...files, ...options);
  if (need) fs.writeFileSync("build/app.wasm", withRandomness(fs.readFileSync("build/app.wasm")));
  fs.renameSync("build/app.wasm", "app.wasm");
  console.log("Wrote app.wasm");
}

await build().catch((error) => {
  console.error(error.message);
  process.exit(1);
});

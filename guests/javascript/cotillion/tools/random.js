// ComponentizeJS replaces `random_get` with a trap, and the engine's OpenSSL calls it for every private key.
// This gives it a body again. See https://github.com/bytecodealliance/ComponentizeJS/issues/334.

const [HEADER, CUSTOM, MODULE, IMPORTS, CODE, FUNCTION_NAMES] = [8, 0, 1, 2, 10, 1];

class Reader {
  /** @param {Buffer} bytes */
  constructor(bytes) {
    this.rest = bytes;
  }

  /** @param {number} [count] If there is none, the bytes begin with their count. */
  take(count = this.number()) {
    const taken = this.rest.subarray(0, count);
    this.rest = this.rest.subarray(count);
    return taken;
  }

  /** @returns {number} */
  number() {
    const [byte] = this.take(1);
    return byte < 128 ? byte : byte - 128 + 128 * this.number();
  }

  /** @template T @param {(reader: Reader) => T} item */
  vector(item) {
    return Array.from({ length: this.number() }, () => item(this));
  }

  sections() {
    const all = [];
    while (this.rest.length) all.push({ id: this.number(), content: this.take() });
    return all;
  }
}

/** @param {number} value @returns {number[]} */
const number = (value) => (value < 128 ? [value] : [128 + (value % 128), ...number(value >>> 7)]);
/** @param {Buffer} bytes */
const sized = (bytes) => [Buffer.from(number(bytes.length)), bytes];

/** @param {Buffer} binary @param {number} wanted @param {(content: Buffer) => Buffer} change */
function changeSections(binary, wanted, change) {
  const sections = new Reader(binary.subarray(HEADER)).sections();
  const parts = sections.flatMap(({ id, content }) => [
    Buffer.of(id),
    ...sized(id === wanted ? change(content) : content),
  ]);
  return Buffer.concat([binary.subarray(0, HEADER), ...parts]);
}

/** @param {Buffer} module */
function changeModule(module) {
  const sections = new Reader(module.subarray(HEADER)).sections();
  /** @param {typeof sections} all @param {number} id */
  const readers = (all, id) => all.filter((it) => it.id === id).map((it) => new Reader(it.content));
  const names = readers(sections, CUSTOM).find((it) => `${it.take()}` === "name");
  const functions = readers(names?.sections() ?? [], FUNCTION_NAMES)[0]?.vector((it) => [it.number(), `${it.take()}`]);
  const stub = functions?.find(([, name]) => name === "random_get")?.[0];
  if (typeof stub !== "number") return module;
  // The engine imports nothing but functions.
  const imports = readers(sections, IMPORTS)[0].vector(
    (it) => `${[it.take(), it.take(), it.number(), it.number()][1]}`,
  );
  if (stub < imports.length) return module;

  // while (length) pointer[--length] = get-random-u64(); return 0;
  const [loop, address] = [
    [0x02, 0x40, 0x03, 0x40, 0x20, 1, 0x45, 0x0d, 1],
    [0x20, 1, 0x41, 1, 0x6b, 0x22, 1, 0x20, 0, 0x6a],
  ];
  const store = [0x10, ...number(imports.indexOf("get-random-u64")), 0x3c, 0, 0];
  const body = Buffer.from([0, ...loop, ...address, ...store, 0x0c, 0, 0x0b, 0x0b, 0x41, 0, 0x0b]);
  return changeSections(module, CODE, (code) => {
    const bodies = new Reader(code).vector((it) => it.take()).with(stub - imports.length, body);
    return Buffer.concat([Buffer.from(number(bodies.length)), ...bodies.flatMap(sized)]);
  });
}

/** @param {Buffer} component */
export const withRandomness = (component) => changeSections(component, MODULE, changeModule);

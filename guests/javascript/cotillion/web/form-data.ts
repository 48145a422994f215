// `File` and `FormData`, as the File API and the XMLHttpRequest standard have them.

type Entry = [name: string, value: string | File];

export class File extends Blob {
  readonly name: string;
  readonly lastModified: number;

  constructor(parts: BlobPart[], name: string, options: FilePropertyBag = {}) {
    super(parts, options);
    this.name = `${name}`;
    this.lastModified = Number(options.lastModified ?? Date.now());
  }

  get [Symbol.toStringTag](): string {
    return "File";
  }
}

function entry(name: string, value: unknown, fileName?: string): Entry {
  if (!(value instanceof Blob)) return [`${name}`, `${value}`];
  if (value instanceof File && fileName === undefined) return [`${name}`, value];
  const { type, lastModified } = value as Partial<File>;
  return [`${name}`, new File([value], fileName ?? "blob", { type, lastModified })];
}

export class FormData {
  #entries: Entry[] = [];

  append(name: string, value: unknown, fileName?: string): void {
    this.#entries.push(entry(name, value, fileName));
  }

  set(name: string, value: unknown, fileName?: string): void {
    const first = this.#entries.findIndex(([its]) => its === `${name}`);
    this.delete(name);
    this.#entries.splice(first < 0 ? Infinity : first, 0, entry(name, value, fileName));
  }

  delete(name: string): void {
    this.#entries = this.#entries.filter(([its]) => its !== `${name}`);
  }

  get(name: string): Entry[1] | null {
    return this.#entries.find(([its]) => its === `${name}`)?.[1] ?? null;
  }

  getAll(name: string): Entry[1][] {
    return this.#entries.filter(([its]) => its === `${name}`).map(([, value]) => value);
  }

  has(name: string): boolean {
    return this.get(name) !== null;
  }

  forEach(visit: (value: Entry[1], name: string, form: FormData) => void, self?: unknown): void {
    for (const [name, value] of this) visit.call(self, value, name, this);
  }

  *entries(): Generator<Entry> {
    for (let at = 0; at < this.#entries.length; at++) yield [...this.#entries[at]];
  }

  *keys(): Generator<string> {
    for (const [name] of this) yield name;
  }

  *values(): Generator<Entry[1]> {
    for (const [, value] of this) yield value;
  }

  [Symbol.iterator](): Generator<Entry> {
    return this.entries();
  }

  get [Symbol.toStringTag](): string {
    return "FormData";
  }
}

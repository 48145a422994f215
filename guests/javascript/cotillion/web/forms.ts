// Forms as bodies, by RFC 7578 and the HTML standard.

const escaped = (name: string) => name.replace(/["\r\n]/g, encodeURIComponent);
const unescaped = (name: string) => name.replace(/%(22|0D|0A)/g, decodeURIComponent);
const withCrlf = (text: string) => text.replace(/\r?\n|\r/g, "\r\n");

export function encodeForm(form: FormData): Blob {
  const boundary = `form-${crypto.randomUUID()}`;
  const parts = [...form].flatMap(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name="${escaped(withCrlf(name))}"`;
    if (typeof value === "string") return [`${head}\r\n\r\n${withCrlf(value)}\r\n`];
    const type = value.type || "application/octet-stream";
    return [`${head}; filename="${escaped(value.name)}"\r\nContent-Type: ${type}\r\n\r\n`, value, "\r\n"];
  });
  return new Blob([...parts, `--${boundary}--\r\n`], { type: `multipart/form-data; boundary=${boundary}` });
}

export function decodeForm(bytes: Uint8Array<ArrayBuffer>, type: string): FormData {
  const form = new FormData();
  const text = (from: number, to: number) => new TextDecoder().decode(bytes.subarray(from, to));
  if (/^application\/x-www-form-urlencoded/i.test(type)) {
    for (const [name, value] of new URLSearchParams(text(0, bytes.length))) form.append(name, value);
    return form;
  }
  const boundary = /^multipart\/form-data/i.test(type) && parameter(type, "boundary");
  if (!boundary) throw new TypeError("the Content-Type is not that of a form");

  /** Where a text next begins. */
  function find(wanted: string, from: number): number {
    const marker = new TextEncoder().encode(wanted);
    for (let at = bytes.indexOf(marker[0], from); at >= 0; at = bytes.indexOf(marker[0], at + 1)) {
      if (marker.every((byte, offset) => bytes[at + offset] === byte)) return at;
    }
    throw new TypeError("Failed to parse body as FormData.");
  }

  for (let at = find(`--${boundary}`, 0) + boundary.length + 2; text(at, at + 2) !== "--"; ) {
    const start = find("\r\n\r\n", at) + 4;
    const [head, end] = [text(at, start), find(`\r\n--${boundary}`, start)];
    const [disposition, type] = ["disposition", "type"].map(
      (it) => head.match(RegExp(`^content-${it}: *(.*)`, "im"))?.[1],
    );
    const [name, file] = ["name", "filename"].map((key) => parameter(disposition ?? "", key));
    if (name === undefined) throw new TypeError("Failed to parse body as FormData.");
    if (file === undefined) form.append(unescaped(name), text(start, end));
    else
      form.append(
        unescaped(name),
        new File([bytes.subarray(start, end)], unescaped(file), { type: type ?? "text/plain" }),
      );
    at = end + boundary.length + 4;
  }
  return form;
}

function parameter(header: string, wanted: string): string | undefined {
  const all = [...header.matchAll(/;\s*([\w*-]+)=(?:"([^"]*)"|([^;\s]*))/g)];
  const found = all.find((match) => match[1].toLowerCase() === wanted);
  return found?.[2] ?? found?.[3];
}
